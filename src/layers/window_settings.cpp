// How per-axis numbers and padding are written in a configuration.

#include <algorithm>
#include <cmath>

#include "config/text.hpp"
#include "tarn/layers.hpp"
#include "tensor/fail.hpp"

namespace tarn {

void decode(const Setting& setting, PerAxis& value) {
  decode(setting, value.values);
  if (value.empty()) fail("must be one number, or one per axis, got []");
}

Setting encode(const PerAxis& value) {
  return value.values.size() == 1 ? encode(value.values.front()) : encode(value.values);
}

void decode(const Setting& setting, Factors& value) {
  decode(setting, value.values);
  if (value.empty()) fail("must be one number, or one per axis, got []");
}

Setting encode(const Factors& value) {
  const auto is_whole = [](double factor) { return std::abs(factor) < INT32_MAX && factor == std::floor(factor); };
  if (!std::ranges::all_of(value.values, is_whole))
    return value.values.size() == 1 ? encode(value.values.front()) : encode(value.values);
  PerAxis whole;
  whole.values.assign(value.values.begin(), value.values.end());
  return encode(whole);
}

void decode(const Setting& setting, Padding& value) {
  const auto refuse = [&] {
    fail(R"(must be a number, a list with a number or [before, after] per axis, "valid" or "same", got {})",
         setting.str());
  };
  if (const auto* word = setting.get_if<std::string>()) {
    if (!equal_ignoring_case(*word, "same") && !equal_ignoring_case(*word, "valid")) refuse();
    value = equal_ignoring_case(*word, "same") ? Padding::same() : Padding();
    return;
  }
  value.axes.clear();
  for (const Setting& axis : items_of(setting)) {
    std::vector<int64_t> sides;
    decode(axis, sides);
    if (sides.empty() || sides.size() > 2) refuse();
    value.axes.emplace_back(sides.front(), sides.back());
  }
  if (value.axes.empty()) refuse();
}

Setting encode(const Padding& value) {
  if (value.is_same()) return encode(std::string("same"));
  Setting::List axes;
  for (const auto& [before, after] : value.axes) {
    axes.push_back(before == after ? encode(before) : encode(std::vector{before, after}));
  }
  return axes.size() == 1 && axes.front().get_if<int64_t>() != nullptr ? axes.front() : Setting(std::move(axes));
}

}  // namespace tarn
