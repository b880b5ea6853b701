#include "devices/cpu/kernels/factors.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace tarn::cpu {
namespace {

using simd::Element;

/// Calls `visit(places in the table)` for each stretch of offsets that count up by one.
void for_each_adjacent(simd::Offsets offsets, const auto& visit) {
  for (size_t first = 0, end = 1; first < offsets.size(); first = end++) {
    while (end < offsets.size() && offsets[end] == offsets[end - 1] + 1) ++end;
    visit(Range{static_cast<int64_t>(first), static_cast<int64_t>(end)});
  }
}

}  // namespace

// In float32 multiply-adds for each one of the product. Rounding a value costs about five, and scaling a sum three.
Element element_for(simd::Isa isa, int64_t rows, int64_t depth, int64_t columns) {
  const auto over = [](double cost, int64_t uses) { return cost / static_cast<double>(std::max<int64_t>(uses, 1)); };
  const double cost = (isa.vnni ? 0.5 : 0.62) + over(5, columns) + over(5, rows) + over(3, depth);
  return isa.rounds && depth >= 32 && cost < 0.9 ? Element::Int16 : Element::Float32;
}

void note_element(Element element, KernelInfo& info) {
  info.rounds = element == Element::Int16;
  if (info.rounds) info.provider += " int16";
}

int64_t PanelFormat::most_depth() const {
  return std::clamp<int64_t>(4096 / width / 32 * 32, 96, 256) * (element == Element::Int16 ? 2 : 1);
}

simd::Panels PanelFormat::pack(const float* source, simd::Offsets rows, int64_t columns, float* target) const {
  simd::pack_panels(isa, source, rows, columns, width, {target, panel_floats(std::ssize(rows))});
  return finish(std::ssize(rows), columns, target);
}

simd::Panels PanelFormat::pack_transposed(const simd::Matrix& matrix, float* target) const {
  for (int64_t first = 0; first < matrix.rows; first += width) {
    float* const panel = target + first / width * panel_floats(matrix.columns);
    const int64_t count = std::min(width, matrix.rows - first);
    if (count < width) std::fill_n(panel, matrix.columns * width, 0.0F);
    simd::transpose(isa, {matrix.values + first * matrix.stride, count, matrix.columns, matrix.stride}, {panel, width});
  }
  return finish(matrix.columns, matrix.rows, target);
}

simd::Panels PanelFormat::finish(int64_t depth, int64_t columns, float* values) const {
  for (int64_t first = 0; element == Element::Int16 && first < columns; first += width) {
    float* const panel = values + first / width * panel_floats(depth);
    simd::round_columns(isa, side, {panel, depth, std::min(width, columns - first), width}, {panel, width});
  }
  return {values, width, width, panel_floats(depth), is_streamed(floats(simd::words_for(element, depth), columns))};
}

simd::Product RowFactor::Block::share_of(simd::Product whole) const {
  if (!is_last) whole.epilogue = {};
  if (depth.first > 0) whole.accumulate = true;
  return whole;
}

RowFactor::RowFactor(simd::Isa isa, Element element, OffsetTable depth, int64_t most_depth)
    : isa_(isa), element_(element), depth_(std::move(depth)) {
  for_each_piece(std::ssize(depth_), most_depth, 32, [&](Range range) {
    Block block{range, words(), {}};
    const simd::Offsets offsets = part_of(depth_, range);
    for_each_adjacent(offsets, [&](Range run) {
      block.runs.push_back({offsets[to_size(run.first)], static_cast<int32_t>(run.size())});
    });
    pitch_ = std::max(pitch_, simd::words_for(element_, range.size()));
    blocks_.push_back(std::move(block));
  });
  // With no depth, the result is still written.
  if (blocks_.empty()) blocks_.emplace_back();
  blocks_.back().is_last = true;
  if (!rounds()) return;
  pitch_ = whole_lines(std::max<int64_t>(pitch_, 1));
  rounded_rows_ = multiples(kRows, pitch_);
  rounded_words_ = multiples(pitch_, 1);
}

int64_t RowFactor::words() const {
  return blocks_.empty() ? 0 : blocks_.back().first_word + simd::words_for(element_, blocks_.back().depth.size());
}

void RowFactor::multiply(simd::Product product, const Block& block, float* scratch) const {
  product.element = element_;
  if (!rounds()) {
    product.a_columns = part_of(depth_, block.depth);
    return simd::multiply(isa_, product);
  }
  simd::Product some = product;
  some.a = scratch;
  some.a_columns = part_of(rounded_words_, {0, simd::words_for(element_, block.depth.size())});
  for_each_piece(std::ssize(product.a_rows), kRows, simd::kTileRows, [&](Range rows) {
    simd::round_rows(isa_, product.a, part_of(product.a_rows, rows), block.runs, {scratch, pitch_});
    some.a_rows = part_of(rounded_rows_, {0, rows.size()});
    some.c_rows = part_of(product.c_rows, rows);
    simd::multiply(isa_, some);
  });
}

ColumnFactor::ColumnFactor(const PanelFormat& right, int64_t run, int64_t columns)
    : format_{right.isa, right.element, kWidth, simd::Side::Left} {
  if (right.element == Element::Float32 && (run < 64 || columns < 64)) return;
  packed_depth_ = multiples(right.most_depth(), kWidth);
  scratch_floats_ = (kRows / kWidth + kRows / run + 2) * format_.panel_floats(right.most_depth());
}

void ColumnFactor::multiply(const simd::Product& product, float* scratch) const {
  if (scratch_floats_ == 0) return simd::multiply(format_.isa, product);
  const int64_t depth = std::ssize(product.a_columns);
  std::array<int32_t, kRows> packed_rows;
  simd::Product some = product;
  some.a = scratch;
  some.a_columns = part_of(packed_depth_, {0, simd::words_for(format_.element, depth)});
  some.element = format_.element;
  for_each_piece(std::ssize(product.a_rows), kRows, 48, [&](Range rows) {
    const simd::Offsets own = part_of(product.a_rows, rows);
    int64_t used = 0;
    for_each_adjacent(own, [&](Range run) {
      format_.pack(product.a + own[to_size(run.first)], product.a_columns, run.size(), scratch + used);
      for (int64_t i = 0; i < run.size(); ++i)
        packed_rows[to_size(run.first + i)] =
            static_cast<int32_t>(used + i / kWidth * format_.panel_floats(depth) + i % kWidth);
      used += format_.floats(depth, run.size());
    });
    some.a_rows = part_of(packed_rows, {0, rows.size()});
    some.c_rows = part_of(product.c_rows, rows);
    simd::multiply(format_.isa, some);
  });
}

}  // namespace tarn::cpu
