#pragma once

#include <nlohmann/json.hpp>

namespace stand_in {

constexpr int kMultiprocessors = 132;
constexpr int kSharedBytesPerBlock = 227 << 10;
constexpr int kReservedSharedBytes = 1 << 10;

/// The GPU that the stand-in plans for, an H100 SXM, in the form of cuDNN's device properties.
inline nlohmann::json h100() {
  return {{"deviceName", "NVIDIA H100 80GB HBM3"},
          {"deviceVer", 900},
          {"driverVer", 13000},
          {"cudaDeviceId", 0},
          {"pciDeviceId", 0},
          {"isTccDriver", 0},
          {"supportCoopLaunch", 1},
          {"multiProcessorCount", kMultiprocessors},
          {"warpSize", 32},
          {"maxGridSize", {2147483647, 65535, 65535}},
          {"maxBlockSize", {1024, 1024, 64}},
          {"maxThreadsPerBlock", 1024},
          {"maxThreadsPerSM", 2048},
          {"maxCtasPerSM", 32},
          {"regsPerBlock", 65536},
          {"maxRegistersPerSM", 65536},
          {"maxSharedMemoryPerBlock", 48 << 10},
          {"maxSharedMemoryPerBlockOptin", kSharedBytesPerBlock},
          {"reservedSharedMemoryPerBlock", kReservedSharedBytes},
          {"l2CacheSize", 50 << 20},
          {"totalGlobalMem", 85029158912},
          {"smClockRateKHz", 1980000},
          {"memClockRateKHz", 2619000}};
}

}  // namespace stand_in
