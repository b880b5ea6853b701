#include "devices/cpu/kernels/interpreter.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "devices/cpu/kernels/shortcuts.hpp"
#include "devices/cpu/simd/lookahead.hpp"
#include "devices/cpu/simd/matrices.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {

using simd::Compound;

/// Turns instructions into steps: it takes shortcuts, and lets each
/// result go straight to its output.
class Interpreter::Compiler {
 public:
  Compiler(const Program& program, Interpreter& out)
      : program_(program),
        code_(program.code),
        results_(program.results),
        out_(out),
        uses_(count_uses(program)),
        places_(code_.size()) {}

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

  Place emit(auto step, const std::array<Place, 3>& operands, simd::Constants constants = {}) {
    out_.steps_.push_back({simd::block_routine(out_.isa_, step), operands, constants, new_block()});
    return out_.steps_.back().result;
  }

  Place filled(std::optional<size_t> input, double constant) {
    const Place block = new_block();
    out_.fills_.push_back({block.index, input, static_cast<float>(constant)});
    return block;
  }

  Place compute(size_t index) {
    const auto& [opcode, operands, constant] = code_[index];
    if (opcode == Opcode::Constant) return filled(std::nullopt, constant);
    if (opcode == Opcode::Input) {
      return out_.setup_.inputs[operands[0]] == Broadcast::None ? Place{true, operands[0]} : filled(operands[0], 0);
    }
    if (const auto shortcut = find_shortcut(program_, uses_, index)) {
      const auto [a, b, c] = shortcut->operands;
      return emit(shortcut->step, {place_of(a), place_of(b), place_of(c)}, shortcut->constants);
    }
    std::array<Place, 3> places;
    for (size_t i = 0; i < places.size(); ++i) places[i] = place_of(operands[i < arity(opcode) ? i : 0]);
    return emit(opcode, places, {static_cast<float>(constant)});
  }

  Place place_of(size_t index) {
    if (!places_[index]) places_[index] = compute(index);
    return *places_[index];
  }

  void sum(size_t result) {
    const Place total = new_block();
    const auto& factors = code_[result].operands;
    if (code_[result].opcode == Opcode::Multiply && uses_[result] == 1) {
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

  const Program& program_;
  const std::vector<Instruction>& code_;
  const std::vector<size_t>& results_;
  Interpreter& out_;
  std::vector<int> uses_;
  std::vector<std::optional<Place>> places_;
};

Interpreter::Interpreter(simd::Isa isa, const Program& program, Setup setup) : isa_(isa), setup_(std::move(setup)) {
  constexpr int64_t kBlockElements = 512;
  const bool by_channel = setup_.results == Results::Summed || std::ranges::any_of(setup_.inputs, [](Broadcast kind) {
                            return kind != Broadcast::None && kind != Broadcast::Scalar;
                          });
  const int64_t channels = by_channel ? setup_.shape.channels() : 1;
  const int64_t whole_vectors = std::lcm(channels, isa.lanes);
  const int64_t period = whole_vectors <= kBlockElements ? whole_vectors : channels;
  block_elements_ = std::min(std::max<int64_t>(kBlockElements / period, 1) * period, setup_.shape.elements());
  block_ = round_up<int64_t>(block_elements_, 16) + 16;  // `repeat_each` writes a little more
  Compiler(program, *this).compile();
}

Broadcast Interpreter::kind_of(const Fill& fill) const {
  return fill.input ? setup_.inputs[*fill.input] : Broadcast::Scalar;
}

void Interpreter::fill(const Fill& fill, std::span<std::byte* const> operands, int64_t sample, Range elements,
                       float* scratch) const {
  float* const block = scratch + static_cast<int64_t>(fill.block) * block_;
  const float* values = fill.input ? reinterpret_cast<const float*>(operands[*fill.input]) : &fill.constant;
  const Broadcast kind = kind_of(fill);
  if (kind == Broadcast::Scalar) return simd::repeat_each(isa_, values, 1, elements.size(), block);
  const int64_t channels = setup_.shape.channels();
  const int64_t positions = elements.size() / channels;
  if (kind == Broadcast::Position)
    return simd::repeat_each(isa_, values + elements.first / channels, positions, channels, block);
  if (kind == Broadcast::SampleChannel) values += sample * channels;
  simd::copy_matrix(isa_, {values, positions, channels, 0}, {block, channels});
}

void Interpreter::run(std::span<std::byte* const> operands, Range elements, float* scratch,
                      std::span<double> totals) const {
  constexpr int64_t kBlocksPerCarry = 256;
  simd::Lookahead& lookahead = simd::lookahead;
  constexpr size_t kFetchedLines = 4;
  int64_t blocks = 0;
  const bool by_sample = std::ranges::count(setup_.inputs, Broadcast::SampleChannel) > 0;
  const int64_t stretch = by_sample ? setup_.shape.elements() / setup_.shape.batch() : elements.end;
  for (const size_t block : sum_blocks_) std::fill_n(scratch + static_cast<int64_t>(block) * block_, block_, 0.0F);
  for (int64_t sample = 0; sample * stretch < elements.end; ++sample) {
    const Range own = Range{sample * stretch, (sample + 1) * stretch}.within(elements);
    for (int64_t first = own.first; first < own.end; first += block_elements_) {
      const Range block{first, std::min(first + block_elements_, own.end)};
      for (const Fill& entry : fills_) {
        if (first == own.first || kind_of(entry) == Broadcast::Position) fill(entry, operands, sample, block, scratch);
      }
      const auto pointer = [&](Place place) {
        return place.is_operand ? reinterpret_cast<float*>(operands[place.index]) + first
                                : scratch + static_cast<int64_t>(place.index) * block_;
      };
      for (const auto& [routine, from, constants, to] : steps_) {
        lookahead.fetch(kFetchedLines);
        routine(pointer(from[0]), pointer(from[1]), pointer(from[2]), constants, pointer(to), block.size());
      }
      if (++blocks % kBlocksPerCarry == 0) carry(block_elements_, scratch, totals);
    }
  }
  carry(std::min(elements.size(), block_elements_), scratch, totals);
}

void Interpreter::carry(int64_t count, float* scratch, std::span<double> totals) const {
  for (size_t result = 0; result < sum_blocks_.size(); ++result) {
    const auto width = std::ssize(totals) / std::ssize(sum_blocks_);
    float* const sums = scratch + static_cast<int64_t>(sum_blocks_[result]) * block_;
    simd::add_to_totals(isa_, {sums, count / width, width, width}, &totals[result * to_size(width)]);
    std::fill_n(sums, count, 0.0F);
  }
}

}  // namespace tarn::cpu
