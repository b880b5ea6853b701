#include "system/process.hpp"

#include <algorithm>
#include <bit>
#include <functional>

#include "system/paths.hpp"
#include "system/windows/api.hpp"

namespace tarn {
namespace {

/// The cores that the process is kept to, or 0 if it may use them all. The masks cover only its first group.
int64_t chosen_cores() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &own, &all);
  return own != all ? std::popcount(own) : 0;
}

}  // namespace

int64_t process_id() { return GetCurrentProcessId(); }

int64_t thread_id() { return GetCurrentThreadId(); }

uint64_t machine_id() { return std::hash<std::string>()(environment_variable("COMPUTERNAME").value_or("")); }

int64_t usable_cores(int64_t processes) {
  const int64_t share = std::max<int64_t>(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) / processes, 1);
  const int64_t chosen = chosen_cores();
  return chosen > 0 ? std::min(chosen, share) : share;
}

int current_core() {
  PROCESSOR_NUMBER core{};
  GetCurrentProcessorNumberEx(&core);
  return core.Group * MAXIMUM_PROC_PER_GROUP + core.Number;
}

// Up to Windows 10, a process's threads stay in one group of at most 64 cores unless they are moved.
void spread_thread(int64_t number) {
  const WORD groups = GetActiveProcessorGroupCount();
  GROUP_AFFINITY place{};
  if (groups < 2 || chosen_cores() > 0 || GetThreadGroupAffinity(GetCurrentThread(), &place) == 0) return;
  number %= GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
  for (; number >= GetActiveProcessorCount(place.Group); place.Group = static_cast<WORD>((place.Group + 1) % groups))
    number -= GetActiveProcessorCount(place.Group);
  place.Mask = ~KAFFINITY{0} >> (MAXIMUM_PROC_PER_GROUP - GetActiveProcessorCount(place.Group));
  SetThreadGroupAffinity(GetCurrentThread(), &place, nullptr);
}

bool stderr_is_terminal() {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &mode) != 0;
}

// Such writes send no signal here.
WriteSignalGuard::WriteSignalGuard() = default;
WriteSignalGuard::~WriteSignalGuard() {}

}  // namespace tarn
