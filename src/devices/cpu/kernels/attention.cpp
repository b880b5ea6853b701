// Self-attention as one kernel each way, for one head and a block of queries at a time.
//
// The products read each head where it lies among the channels. The block's scores stay in cache and are never written
// out, so memory grows with the positions and not with their square. Backward computes them again.

#include <cmath>

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/kernels/matrix_product.hpp"
#include "devices/cpu/kernels/softmax.hpp"

namespace tarn::cpu {
namespace {

struct HeadSizes {
  int64_t positions;
  /// Of one head, and of all.
  int64_t width;
  int64_t channels;
};

/// A head's first channel in the input, and in the output or its gradient.
struct Head {
  const float* x;
  float* y;
  /// Null in the forward pass.
  float* x_grad;
};

/// The work on blocks of a fixed number of queries.
class QueryBlock {
 public:
  QueryBlock(simd::Isa isa, HeadSizes sizes, int64_t queries)
      : isa_(isa),
        sizes_(sizes),
        queries_(queries),
        pitch_(3 * sizes.channels),
        scale_(1 / std::sqrt(static_cast<float>(sizes.width))),
        score_floats_(whole_lines(queries * sizes.positions)),
        scores_(compare(pitch_)),
        outputs_(mix(sizes.channels)),
        share_grads_(compare(sizes.channels)),
        query_grads_(mix(pitch_)),
        key_grads_(spread_back(pitch_)),
        value_grads_(spread_back(sizes.channels)) {}

  simd::Element element() const { return std::max({scores_.element(), outputs_.element(), key_grads_.element()}); }
  int64_t scratch_floats() const {
    return 2 * score_floats_ + std::max({scores_.scratch_floats(), outputs_.scratch_floats(),
                                         key_grads_.scratch_floats(), SoftmaxRows::scratch_floats(sizes_.positions)});
  }

  void forward(const Head& head, int64_t first, float* shares) const {
    float* const scratch = shares + score_floats_;
    share_out(head, first, shares, scratch);
    outputs_.run({shares, head.x + 2 * sizes_.channels, head.y + first * sizes_.channels, queries_, sizes_.width},
                 scratch);
  }

  void backward(const Head& head, int64_t first, float* shares) const {
    const auto [positions, width, channels] = sizes_;
    float* const grads = shares + score_floats_;
    float* const scratch = grads + score_floats_;
    const float* const y_grad = head.y + first * channels;
    share_out(head, first, shares, scratch);
    value_grads_.run({shares, y_grad, head.x_grad + 2 * channels, positions, width, nullptr, first > 0}, scratch);
    share_grads_.run({y_grad, head.x + 2 * channels, grads, queries_, positions}, scratch);
    SoftmaxRows::for_each(isa_, {0, queries_}, positions, scratch, [&](const SoftmaxRows& softmax, int64_t query) {
      const int64_t start = query * softmax.length;
      float* const grad = grads + start;
      softmax.backward(grad, shares + start, grad);
      simd::block_routine(isa_, simd::Compound::Scale)(grad, grad, grad, {scale_}, grad, softmax.rows * softmax.length);
    });
    query_grads_.run({grads, head.x + channels, head.x_grad + first * pitch_, queries_, width}, scratch);
    key_grads_.run({grads, head.x + first * pitch_, head.x_grad + channels, positions, width, nullptr, first > 0},
                   scratch);
  }

 private:
  /// The block's rows, which are that far apart, times the transposed keys or values.
  MatrixProduct compare(int64_t stride) const {
    return {
        isa_, {queries_, sizes_.width, sizes_.positions}, {stride, pitch_, sizes_.positions}, {.b = true}, queries_};
  }
  /// Scores times the keys or values, into the block's rows.
  MatrixProduct mix(int64_t stride) const {
    return {isa_, {queries_, sizes_.positions, sizes_.width}, {sizes_.positions, pitch_, stride}, {}, queries_};
  }
  /// Transposed scores times the block's rows, into the gradient of the keys or values.
  MatrixProduct spread_back(int64_t stride) const {
    return {isa_,
            {sizes_.positions, queries_, sizes_.width},
            {sizes_.positions, stride, pitch_},
            {.a = true},
            sizes_.positions};
  }

  void share_out(const Head& head, int64_t first, float* shares, float* scratch) const {
    scores_.run({head.x + first * pitch_, head.x + sizes_.channels, shares, queries_, sizes_.positions}, scratch);
    SoftmaxRows::for_each(isa_, {0, queries_}, sizes_.positions, scratch,
                          [&](const SoftmaxRows& softmax, int64_t query) {
                            float* const rows = shares + query * softmax.length;
                            softmax.forward(rows, scale_, rows);
                          });
  }

  simd::Isa isa_;
  HeadSizes sizes_;
  int64_t queries_;
  /// The floats of a position in the input.
  int64_t pitch_;
  float scale_;
  int64_t score_floats_;
  MatrixProduct scores_;
  MatrixProduct outputs_;
  MatrixProduct share_grads_;
  MatrixProduct query_grads_;
  MatrixProduct key_grads_;
  MatrixProduct value_grads_;
};

/// The operands are x and y, or y's gradient, x, and its gradient.
void add_attention(const Node& node, TaskList& list, int64_t heads, bool is_forward) {
  constexpr int64_t kQueries = 144;
  const size_t x = is_forward ? 0 : 1;
  const Shape& shape = list.graph.input(node, x).shape;
  const HeadSizes sizes{shape.positions(), shape.channels() / 3 / heads, shape.channels() / 3};
  const int64_t count = ceil_div(sizes.positions, kQueries);
  const int64_t usual = std::min(round_up(ceil_div(sizes.positions, count), simd::kTileRows), sizes.positions);
  const std::array blocks{QueryBlock(list.isa, sizes, usual),
                          QueryBlock(list.isa, sizes, sizes.positions - (count - 1) * usual)};

  Task task = list.per_sample(node, "tarn");
  note_element(std::max(blocks[0].element(), blocks[1].element()), task.info);
  task.scratch_floats = std::max(blocks[0].scratch_floats(), blocks[1].scratch_floats());
  task.run = [=](const Call& call) {
    // Backward, the blocks of a head add to the same gradients, so one thread takes them all.
    const Range items = call.part.of(call.count * heads * count, is_forward ? 1 : count);
    for (int64_t item = items.first; item < items.end; ++item) {
      const int64_t sample_start = item / count / heads * sizes.positions * sizes.channels;
      const int64_t channel = item / count % heads * sizes.width;
      const Head head{call.at(x) + 3 * sample_start + channel, call.at(1 - x) + sample_start + channel,
                      is_forward ? nullptr : call.at(2) + 3 * sample_start + channel};
      const QueryBlock& block = blocks[item % count + 1 < count ? 0 : 1];
      is_forward ? block.forward(head, item % count * usual, call.scratch)
                 : block.backward(head, item % count * usual, call.scratch);
    }
  };
  const int64_t parts = list.affordable_parts(task.info);
  list.add(imbalance(task.units, parts) > 1.1 ? spread(std::move(task), parts) : std::move(task));
}

}  // namespace

void add(const op::Attention& attention, const Node& node, TaskList& list) {
  add_attention(node, list, attention.heads, true);
}

void add(const op::AttentionGrad& attention, const Node& node, TaskList& list) {
  add_attention(node, list, attention.heads, false);
}

}  // namespace tarn::cpu
