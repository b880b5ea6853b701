#include "devices/cpu/kernels/interpreter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "tensor/numbers.hpp"

namespace tarn::cpu {

using simd::Compound;

/// Turns instructions into steps: it merges multiplications into the additions that alone use them, and lets each
/// result go straight to its output.
class Interpreter::Compiler {
 public:
  Compiler(simd::Isa isa, const Program& program, Interpreter& out)
      : isa_(isa),
        code_(program.code),
        results_(program.results),
        out_(out),
        uses_(code_.size()),
        places_(code_.size()) {
    for (const Instruction& instruction : code_) {
      for (size_t i = 0; i < arity(instruction.opcode); ++i) ++uses_[instruction.operands[i]];
    }
    for (const size_t result : results_) ++uses_[result];
  }

  void compile() {
    if (out_.setup_.results == Results::Summed) {
      for (const size_t result : results_) sum(result);
      return;
    }
    for (const size_t result : results_) place_of(result);
    std::vector<Place> sources;
    for (const size_t result : results_) {
      const Place place = place_of(result);
      // An input that is itself a result may be overwritten before its turn.
      sources.push_back(place.is_operand && results_.size() > 1 ? emit(Compound::Copy, {place, place, place}) : place);
    }
    for (size_t i = 0; i < sources.size(); ++i) store(sources[i], i, sources);
  }

 private:
  Place new_block() { return {false, static_cast<size_t>(out_.blocks_++)}; }

  Place emit(auto step, const std::array<Place, 3>& operands, double constant = 0) {
    out_.steps_.push_back({simd::block_routine(isa_, step), operands, static_cast<float>(constant), new_block()});
    return out_.steps_.back().result;
  }

  Place filled(std::optional<size_t> input, double constant) {
    const Place block = new_block();
    out_.fills_.push_back({block.index, input, static_cast<float>(constant)});
    return block;
  }

  bool is_lone(size_t index, Opcode opcode) const { return code_[index].opcode == opcode && uses_[index] == 1; }

  /// The factors and the addend, if an addition or subtraction can take in a multiplication.
  std::optional<std::array<Place, 3>> as_multiply_add(const Instruction& sum) {
    for (const size_t side : {size_t{1}, size_t{0}}) {
      if (!is_lone(sum.operands[side], Opcode::Multiply) || (side == 0 && sum.opcode != Opcode::Add)) continue;
      const auto& factors = code_[sum.operands[side]].operands;
      return std::array{place_of(factors[0]), place_of(factors[1]), place_of(sum.operands[1 - side])};
    }
    return std::nullopt;
  }

  Place compute(const Instruction& instruction) {
    const auto& [opcode, operands, constant] = instruction;
    if (opcode == Opcode::Constant) return filled(std::nullopt, constant);
    if (opcode == Opcode::Input) {
      return out_.setup_.inputs[operands[0]] == Broadcast::None ? Place{true, operands[0]} : filled(operands[0], 0);
    }
    if (opcode == Opcode::Rectify && constant == 0 && is_lone(operands[0], Opcode::Add)) {
      if (const auto parts = as_multiply_add(code_[operands[0]])) return emit(Compound::RectifiedMultiplyAdd, *parts);
    }
    if (opcode == Opcode::Add || opcode == Opcode::Subtract) {
      if (const auto parts = as_multiply_add(instruction)) {
        return emit(opcode == Opcode::Add ? Compound::MultiplyAdd : Compound::MultiplySubtract, *parts);
      }
    }
    std::array<Place, 3> places;
    for (size_t i = 0; i < places.size(); ++i) places[i] = place_of(operands[i < arity(opcode) ? i : 0]);
    return emit(opcode, places, constant);
  }

  Place place_of(size_t index) {
    if (!places_[index]) places_[index] = compute(code_[index]);
    return *places_[index];
  }

  void sum(size_t result) {
    const Place total = new_block();
    const auto& factors = code_[result].operands;
    if (is_lone(result, Opcode::Multiply)) {
      emit(Compound::MultiplyAdd, {place_of(factors[0]), place_of(factors[1]), total});
    } else {
      emit(Opcode::Add, {place_of(result), total, total});
    }
    out_.steps_.back().result = total;
    out_.sum_blocks_.push_back(total.index);
  }

  /// Redirects the step that computes `source` to an output, unless a later step reads what that would overwrite.
  void store(Place source, size_t result, std::vector<Place>& sources) {
    const Place output{true, out_.setup_.inputs.size() + result};
    const std::optional<size_t> overwritten = out_.setup_.overwrites[result];
    auto& steps = out_.steps_;
    const auto producer = std::ranges::find(steps, source, &Step::result);
    const auto reads_old = [&](const Step& step) {
      return std::ranges::count(step.operands, Place{true, *overwritten}) > 0;
    };
    if (source.is_operand || producer == steps.end() ||
        (overwritten && std::any_of(producer + 1, steps.end(), reads_old))) {
      emit(Compound::Copy, {source, source, source});
      steps.back().result = output;
      return;
    }
    producer->result = output;
    for (Step& step : steps) std::ranges::replace(step.operands, source, output);
    std::ranges::replace(sources, source, output);
  }

  simd::Isa isa_;
  const std::vector<Instruction>& code_;
  const std::vector<size_t>& results_;
  Interpreter& out_;
  std::vector<int> uses_;
  std::vector<std::optional<Place>> places_;
};

Interpreter::Interpreter(simd::Isa isa, const Program& program, Setup setup) : setup_(std::move(setup)) {
  constexpr int64_t kBlockElements = 512;
  const bool by_channel = setup_.results == Results::Summed || std::ranges::any_of(setup_.inputs, [](Broadcast kind) {
                            return kind == Broadcast::Channel || kind == Broadcast::SampleChannel;
                          });
  const int64_t channels = by_channel ? setup_.shape.channels() : 1;
  const int64_t whole_vectors = std::lcm(channels, isa.lanes);
  const int64_t period = whole_vectors <= kBlockElements ? whole_vectors : channels;
  block_elements_ = std::min(std::max<int64_t>(kBlockElements / period, 1) * period, setup_.shape.elements());
  block_ = round_up<int64_t>(block_elements_, 16);
  Compiler(isa, program, *this).compile();
}

void Interpreter::fill(const Fill& fill, std::span<std::byte* const> operands, int64_t sample, int64_t count,
                       float* scratch) const {
  float* const block = scratch + static_cast<int64_t>(fill.block) * block_;
  const float* values = fill.input ? reinterpret_cast<const float*>(operands[*fill.input]) : &fill.constant;
  const Broadcast kind = fill.input ? setup_.inputs[*fill.input] : Broadcast::Scalar;
  int64_t done = kind == Broadcast::Scalar ? 1 : setup_.shape.channels();
  std::copy_n(values + (kind == Broadcast::SampleChannel ? sample * done : 0), done, block);
  for (; done < count; done *= 2) std::copy_n(block, std::min(done, count - done), block + done);
}

void Interpreter::run(std::span<std::byte* const> operands, int64_t elements, float* scratch,
                      std::span<double> totals) const {
  constexpr int64_t kBlocksPerCarry = 256;
  int64_t blocks = 0;
  const bool by_sample = std::ranges::count(setup_.inputs, Broadcast::SampleChannel) > 0;
  const int64_t stretch = by_sample ? setup_.shape.elements() / setup_.shape.batch() : elements;
  for (const size_t block : sum_blocks_) std::fill_n(scratch + static_cast<int64_t>(block) * block_, block_, 0.0F);
  for (int64_t start = 0; start < elements; start += stretch) {
    for (const Fill& entry : fills_)
      fill(entry, operands, start / stretch, std::min(stretch, block_elements_), scratch);
    for (int64_t first = start; first < start + stretch; first += block_elements_) {
      const auto pointer = [&](Place place) {
        return place.is_operand ? reinterpret_cast<float*>(operands[place.index]) + first
                                : scratch + static_cast<int64_t>(place.index) * block_;
      };
      const int64_t count = std::min(block_elements_, start + stretch - first);
      for (const auto& [routine, from, constant, to] : steps_) {
        routine(pointer(from[0]), pointer(from[1]), pointer(from[2]), constant, pointer(to), count);
      }
      if (++blocks % kBlocksPerCarry == 0) carry(block_elements_, scratch, totals);
    }
  }
  carry(std::min(elements, block_elements_), scratch, totals);
}

void Interpreter::carry(int64_t count, float* scratch, std::span<double> totals) const {
  for (size_t result = 0; result < sum_blocks_.size(); ++result) {
    const size_t width = totals.size() / sum_blocks_.size();
    float* sums = scratch + static_cast<int64_t>(sum_blocks_[result]) * block_;
    for (const float* end = sums + count; sums < end;) {
      for (double& total : totals.subspan(result * width, width)) total += std::exchange(*sums++, 0.0F);
    }
  }
}

}  // namespace tarn::cpu
