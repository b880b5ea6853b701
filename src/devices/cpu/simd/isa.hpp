#pragma once

#include <cstdint>
#include <string_view>

/// The inner loops of Tarn's own CPU kernels. Highway compiles each for every instruction set, and an Isa picks one.
namespace tarn::cpu::simd {

struct Isa {
  /// Highway's bit for it.
  int64_t target;
  /// The floats in a vector.
  int64_t lanes;
  /// The vectors that the processor holds.
  int64_t registers;
  std::string_view name;
  /// Whether products may round their factors to int16.
  bool rounds = false;
  /// Whether one instruction multiplies pairs of int16 and adds them to a sum.
  bool vnni = false;
};

/// The best instruction set of this processor that is no wider than `cap`, a value of `device.isa`.
/// `precision` is one of `device.precision`.
Isa choose_isa(std::string_view cap, std::string_view precision);

/// Tells the processor that the thread is spinning.
void pause();

/// While it lives, and if `flush` is set, this thread's denormal results become zero.
class DenormalMode {
 public:
  explicit DenormalMode(bool flush);
  DenormalMode(const DenormalMode&) = delete;
  DenormalMode& operator=(const DenormalMode&) = delete;
  ~DenormalMode();

 private:
  unsigned saved_ = 0;
};

}  // namespace tarn::cpu::simd
