// The formulas that `lower_batch_norm` makes, in one pass each where the interpreter would take three or four.
//
// A ReLU after the batch norm costs no pass of its own in backward: its test is repeated from x, which is read anyway.
// Sums are float32 over a few hundred terms, and float64 beyond.

#include "devices/cpu/simd/batch_norm.hpp"

#include <algorithm>
#include <numeric>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/totals.hpp"
#include "devices/cpu/simd/elementwise.hpp"
#include "devices/cpu/simd/matrices.hpp"
#include "graph/recorder.hpp"
#include "tensor/numbers.hpp"

namespace tarn::cpu {
namespace {

constexpr const char* kBatchNormProvider = "tarn batch norm";

/// The parts that a formula's inputs play. From kScale on, they have a value per channel and a row of the scratch.
enum Role : uint8_t { kX, kGrad, kScale, kShift, kFirst, kSecond, kThird, kRoles };

/// For each role, its place among a node's inputs; past all operands if it has none.
struct Cast {
  std::array<size_t, kRoles> places;
  float slope = 0;
  float ceiling = 0;
};

/// Rows of whole positions, and if the channels allow, of whole vectors.
class RowLayout {
 public:
  RowLayout(const Shape& shape, simd::Isa isa)
      : isa_(isa), channels_(shape.channels()), per_sample_(shape.sample().elements()) {
    constexpr int64_t kLeastWidth = 64;
    const int64_t whole_vectors = std::lcm(channels_, isa.lanes);
    width_ = round_up(kLeastWidth, whole_vectors <= 8 * kLeastWidth ? whole_vectors : channels_);
  }

  int64_t scratch_floats() const { return kRoles * pitch(); }
  float* row(const Call& call, Role role) const { return call.scratch + role * pitch(); }
  /// Where the call's positions start in an operand.
  float* positions(const Call& call, size_t operand) const { return call.at(operand) + call.items(per_sample_).first; }

  /// Fills a role's row from the values for one position.
  float* repeat(const Call& call, Role role, const float* values) const {
    simd::copy_matrix(isa_, {values, width_ / channels_, channels_, 0}, {row(call, role), channels_});
    return row(call, role);
  }

  simd::NormRows rows_of_x(const Call& call) const {
    return {positions(call, 0), nullptr, call.items(per_sample_).size(), width_};
  }

  /// Also fills the rows of all per-channel operands.
  simd::NormRows rows_with_grad(const Call& call, const Cast& cast) const {
    const auto repeated = [&](Role role) {
      const float* values = call.at(cast.places[role]);
      return values != nullptr ? repeat(call, role, values) : nullptr;
    };
    for (const Role role : {kFirst, kSecond, kThird}) repeated(role);
    return {positions(call, cast.places[kX]),
            positions(call, cast.places[kGrad]),
            call.items(per_sample_).size(),
            width_,
            repeated(kScale),
            repeated(kShift),
            cast.slope,
            cast.ceiling};
  }

  /// Sums around the center in row kFirst. Adds each channel's sum to `totals`, and its products to those that follow.
  void sum(const Call& call, simd::NormRows rows, double* totals) const {
    constexpr int64_t kStretchRows = 256;
    for (int64_t left = rows.elements; left > 0; left -= rows.elements) {
      rows.elements = std::min(left, kStretchRows * width_);
      std::fill_n(row(call, kSecond), 2 * pitch(), 0.0F);
      simd::add_centered_sums(isa_, rows, row(call, kFirst), row(call, kSecond), row(call, kThird));
      simd::add_to_totals(isa_, {row(call, kSecond), width_ / channels_, channels_, channels_}, totals);
      simd::add_to_totals(isa_, {row(call, kThird), width_ / channels_, channels_, channels_}, totals + channels_);
      rows.x += rows.elements;
      if (rows.grad != nullptr) rows.grad += rows.elements;
    }
  }

 private:
  int64_t pitch() const { return round_up<int64_t>(width_, 16); }

  simd::Isa isa_;
  int64_t channels_;
  int64_t per_sample_;
  int64_t width_;
};

using Formulas = std::vector<Expr> (*)(const Expr& grad, const Tensors& roles);

/// Whether a node computes `formulas`, of a gradient as it is or after a ReLU or ReLU6 of `x * scale + shift`.
std::optional<Cast> recognize(const Graph& graph, const Node& node, const Program& program, const Shape& shape,
                              Formulas formulas) {
  if (shape.rank() < 2) return std::nullopt;
  const auto gate = std::ranges::find(program.code, Opcode::RectifyGrad, &Instruction::opcode);
  const double slope = gate != program.code.end() ? gate->constant : 0;
  Tensors roles;
  while (roles.size() < kRoles) roles.push_back(placeholder({}));
  const Expr affine = roles[kX] * roles[kScale] + roles[kShift];
  std::vector<Expr> grads{roles[kGrad], rectify_grad(roles[kGrad], affine, slope)};
  if (slope >= 0) grads.push_back(rectify_grad(roles[kGrad], rectify(affine, slope), slope));
  const auto clamp = std::ranges::find(program.code, Opcode::Clamp, &Instruction::opcode);
  const double ceiling = clamp != program.code.end() ? program.code[clamp->operands[2]].constant : 0;
  const Expr clamped = ops::clamp(affine, 0, ceiling);
  if (ceiling > 0) grads.push_back(where((clamped > 0) * (clamped < ceiling), roles[kGrad], 0));

  for (const Expr& grad : grads) {
    const CompiledFormulas expected = compile_formulas(formulas(grad, roles));
    if (expected.program != program) continue;
    Cast cast{.places = {}, .slope = static_cast<float>(slope), .ceiling = static_cast<float>(ceiling)};
    cast.places.fill(SIZE_MAX);
    for (size_t place = 0; place < expected.inputs.size(); ++place) {
      const auto role =
          to_size(std::ranges::find_if(roles, [&](const Tensor& each) { return each.is(expected.inputs[place]); }) -
                  roles.begin());
      if (broadcast_of(graph.input(node, place).shape, shape) != (role < kScale ? Broadcast::None : Broadcast::Channel))
        return std::nullopt;
      cast.places.at(role) = place;
    }
    return cast;
  }
  return std::nullopt;
}

Task task_for(const Node& node, const TaskList& list, const Shape& shape, const RowLayout& layout) {
  Task task{describe(list.graph, node, kBatchNormProvider), shape.batch()};
  for (const ValueId input : node.inputs)
    task.uses.push_back(list.graph.values[input].shape == shape ? read_slice(input) : read_whole(input));
  task.scratch_floats = layout.scratch_floats();
  task.rows = list.rows_or_positions(shape);
  return task;
}

}  // namespace

// Each call sums the offsets from a rough mean of its own, and their squares. Those are small enough for float32 even
// if the mean is far from zero, and they turn into plain sums in float64.
void add(const op::Moments& /*moments*/, const Node& node, TaskList& list) {
  const Shape shape = list.graph.input(node, 0).shape;
  const int64_t channels = shape.channels();
  const RowLayout layout(shape, list.isa);
  Task task = task_for(node, list, shape, layout);
  const Partials partials = list.add_partials(task, 2 * to_size(channels) * sizeof(double));
  task.scratch_floats += 4 * channels;
  task.run = [=, isa = list.isa](const Call& call) {
    constexpr int64_t kProbes = 4;
    const simd::NormRows rows = layout.rows_of_x(call);
    const int64_t positions = rows.elements / channels;
    const int64_t gap = positions / (2 * kProbes + 1) * channels;
    float* const center = layout.row(call, kX);
    simd::sum_down(isa, {rows.x + gap, kProbes, channels, 2 * gap}, center);
    simd::block_routine(isa, simd::Compound::Scale)(center, center, center, {1.0F / kProbes}, center, channels);
    layout.repeat(call, kFirst, center);
    auto* const offsets = reinterpret_cast<double*>(call.scratch + layout.scratch_floats());
    std::fill_n(offsets, 2 * channels, 0.0);
    layout.sum(call, rows, offsets);
    simd::add_uncentered(isa, offsets, center, channels, static_cast<double>(positions), call.at<double>(1));
  };
  list.add(std::move(task));
  add_totals(node, list, partials, channels,
             [count = static_cast<double>(shape.batch() * shape.positions())](std::span<double> totals) {
               totals[0] /= count;
               totals[1] = std::max(totals[1] / count - totals[0] * totals[0], 0.0);
             });
}

bool add_norm_sums(const op::Sum& sum, const Node& node, TaskList& list) {
  const auto cast = recognize(list.graph, node, sum.program, sum.shape, [](const Expr& grad, const Tensors& roles) {
    return std::vector{grad, grad * (roles[kX] - roles[kFirst])};
  });
  if (!cast || !sum.per_channel) return false;
  const int64_t channels = sum.shape.channels();
  const RowLayout layout(sum.shape, list.isa);
  Task task = task_for(node, list, sum.shape, layout);
  const Partials partials = list.add_partials(task, 2 * to_size(channels) * sizeof(double));
  task.run = [layout, cast = *cast](const Call& call) {
    layout.sum(call, layout.rows_with_grad(call, cast), call.at<double>(call.operands.size() - 1));
  };
  list.add(std::move(task));
  add_totals(node, list, partials, channels);
  return true;
}

bool add_norm_grad(const op::Map& map, const Node& node, TaskList& list) {
  const auto cast = recognize(list.graph, node, map.program, map.shape, [](const Expr& grad, const Tensors& roles) {
    return std::vector{grad * roles[kFirst] + (roles[kX] * roles[kSecond] + roles[kThird])};
  });
  if (!cast) return false;
  const RowLayout layout(map.shape, list.isa);
  Task task = task_for(node, list, map.shape, layout);
  task.uses.push_back(write_slice(node.outputs[0]));
  task.cost = Cost::Light;
  task.run = [layout, cast = *cast, isa = list.isa](const Call& call) {
    simd::combine_grad(isa, layout.rows_with_grad(call, cast), layout.row(call, kFirst), layout.row(call, kSecond),
                       layout.row(call, kThird), layout.positions(call, call.operands.size() - 1));
  };
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu
