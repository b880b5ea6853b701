#pragma once

#include <filesystem>
#include <memory>

#include "system/file.hpp"

namespace tarn {

/// A lock for a file system that has none: an empty file beside the locked one, whose name says who holds it. The
/// claim of a killed process lapses at once on its own machine, and for other machines and containers after a minute.
class Claim {
 public:
  /// On failure it is null, and `errno` has the cause, which is EWOULDBLOCK if another claim is in the way.
  static std::unique_ptr<Claim> take(const std::filesystem::path& locked, Lock kind);

  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim();

 private:
  struct Heartbeat;

  explicit Claim(std::filesystem::path file);

  std::filesystem::path file_;
  int64_t process_;
  std::unique_ptr<Heartbeat> heartbeat_;
};

}  // namespace tarn
