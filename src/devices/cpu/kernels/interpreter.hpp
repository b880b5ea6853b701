#pragma once

#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// Runs an element-wise program a block at a time: each instruction is one vector loop over the block, so the cost of
/// interpreting is spread over hundreds of elements, and intermediate values stay in the first-level cache.
class Interpreter {
 public:
  enum class Results : uint8_t {
    /// Written to the operands that follow the inputs.
    Stored,
    /// Added up, block on block.
    Summed,
  };

  struct Setup {
    Shape shape;
    std::vector<Broadcast> inputs;
    Results results;
    /// For each stored result, the input that shares its memory, if any.
    std::vector<std::optional<size_t>> overwrites{};
  };

  Interpreter(simd::Isa isa, const Program& program, Setup setup);

  int64_t scratch_floats() const { return blocks_ * block_; }

  /// Runs over whole positions, whose elements count from the start of the sample that `operands` point at. Summed
  /// results are added to `totals`, which has for each an entry per channel or just one.
  void run(std::span<std::byte* const> operands, Range elements, float* scratch, std::span<double> totals = {}) const;

 private:
  /// A whole operand, or a block of the scratch memory.
  struct Place {
    bool is_operand = false;
    size_t index = 0;
    bool operator==(const Place&) const = default;
  };
  struct Step {
    simd::BlockRoutine routine;
    std::array<Place, 3> operands;
    simd::Constants constants;
    Place result;
  };
  /// A block that holds a constant, or copies of a small input.
  struct Fill {
    size_t block;
    std::optional<size_t> input;
    float constant;
  };
  class Compiler;

  Broadcast kind_of(const Fill& fill) const;
  void fill(const Fill& fill, std::span<std::byte* const> operands, int64_t sample, Range elements,
            float* scratch) const;

  /// Moves the first `count` floats of each block of sums into the totals.
  void carry(int64_t count, float* scratch, std::span<double> totals) const;

  simd::Isa isa_;
  Setup setup_;
  int64_t block_ = 0;
  /// The elements in a block: whole positions, if a channel matters.
  int64_t block_elements_ = 0;
  int64_t blocks_ = 0;
  std::vector<Fill> fills_;
  std::vector<Step> steps_;
  std::vector<size_t> sum_blocks_;
};

}  // namespace tarn::cpu
