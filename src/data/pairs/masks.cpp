#include "data/pairs/masks.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <set>

#include "config/text.hpp"
#include "data/images/pixels.hpp"
#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr int64_t kGreyStep = 0x010101;
constexpr size_t kMaxColors = 256;
constexpr int64_t kMaxMaskClasses = 4096;
constexpr int64_t kMaxInstances = 65536;
/// The name of the second of two classes that makes every value but 0 that class.
constexpr std::string_view kInstances = "instances";
constexpr std::string_view kInstanceAdvice =
    R"(set data.classes = ["background", "instances"] to make them one class, or task = "instances" to separate them)";
/// The colour of a pixel with no data.
constexpr int64_t kNoData = INT64_MIN;

/// A pixel as a colour, and as a number if it is grey or from a palette.
struct MaskValue {
  int64_t color;
  std::optional<int64_t> number;
};

/// Calls `visit(value, first pixel, count)` for each run of equal pixels.
void for_each_mask_run(const Image& mask, const std::string& file, const auto& visit) {
  if (mask.channels != 1 && (mask.channels != 3 || mask.type != PixelType::Bits8))
    fail("{}: a mask has one channel, or 8-bit colour, but this has {} channels", file, mask.channels);
  const auto value_at = [&](int64_t pixel) -> MaskValue {
    const float first = mask.at(pixel * mask.channels);
    if (std::isnan(first)) return {kNoData, std::nullopt};
    if (std::abs(first) > 1e9F) fail("{}: has the value {}, which is no class. Write no data as NaN.", file, first);
    if (first != std::floor(first)) fail("{}: has the value {}, which is no class. Was it smoothed?", file, first);
    const auto number = static_cast<int64_t>(first);
    if (!mask.palette.empty())
      return {to_size(number) < mask.palette.size() ? mask.palette[to_size(number)] : 0, number};
    if (mask.channels == 1) return {number * kGreyStep, number};
    const int64_t color =
        number << 16 | int64_t{mask.pixels[to_size(3 * pixel + 1)]} << 8 | mask.pixels[to_size(3 * pixel + 2)];
    return {color, color == number * kGreyStep ? std::optional(number) : std::nullopt};
  };
  const size_t bytes = to_size(mask.channels * bytes_of(mask.type));
  for (size_t first = 0, end = 0; first < mask.pixels.size(); first = end) {
    for (end = first + bytes; end < mask.pixels.size() && mask.pixels[end] == mask.pixels[end - bytes];) ++end;
    end -= end % bytes;
    const auto pixel = static_cast<int64_t>(first / bytes);
    visit(value_at(pixel), pixel, static_cast<int64_t>((end - first) / bytes));
  }
}

std::string color_text(int64_t color) { return fmt::format("#{:06x}", color); }

int64_t parse_color(const std::string& text) {
  uint32_t color = 0;
  const char* const end = text.data() + text.size();
  if (text.size() != 7 || text[0] != '#' || std::from_chars(text.data() + 1, end, color, 16).ptr != end)
    fail(R"([data]: colors must be like "#ff8000", got {})", excerpt(text));
  return color;
}

/// A grey colour may be named by its level, so that 255 is white.
int64_t ignored_color(int64_t ignored) { return ignored >= 0 && ignored < 256 ? ignored * kGreyStep : ignored; }

bool is_binary_white(int64_t number) { return number == 1 || number == 255 || number == 65535; }

bool names_instances(const Preprocessing& options) {
  return options.classes.size() == 2 && options.classes[1] == kInstances && options.label_numbers.empty() &&
         options.colors.empty();
}

/// Refuses values that would pass for classes, though they are none.
void check_are_classes(const MaskSurvey& survey) {
  if (survey.shapes.are_smoothed()) {
    fail(
        "{}: the masks were smoothed: most of their {} values lie only on edges between others. Save them without "
        "interpolation or anti-aliasing, or list the classes in data.classes.",
        survey.folder, survey.colors.size());
  }
  if (survey.shapes.number_instances()) {
    fail(
        "{}: the masks seem to number each object, as instance masks do. If so, {}. If each value is a class, name "
        "them all in data.classes.",
        survey.folder, kInstanceAdvice);
  }
}

/// Three one-hot channels look like colours, whose usual order would be the reverse of the channels'. Pure red, green
/// and blue count as such only in arrays.
bool adopt_one_hot(const MaskSurvey& survey, Preprocessing& options, std::vector<std::string>& notes) {
  const auto& [last, file] = *survey.colors.rbegin();
  const int64_t hot = has_extension(file, {".npy"}) && last % 255 == 0 ? 255 : 1;
  std::vector<int64_t> colors{hot << 16, hot << 8, hot};
  if (hot == 1 && survey.colors.contains(0)) colors.insert(colors.begin(), 0);
  const auto seen = std::ranges::count_if(colors, [&](int64_t color) { return survey.colors.contains(color); });
  if (seen != std::ssize(survey.colors) || seen < 2 || (colors.size() == 4 && seen < 3)) return false;
  for (const int64_t color : colors) options.colors.push_back(color_text(color));
  const bool has_names = !options.classes.empty();
  for (size_t label = 0; !has_names && label < colors.size(); ++label) options.classes.push_back(std::to_string(label));
  notes.push_back(fmt::format("the masks are one-hot, so their first channel is class {}", colors.size() - 3));
  return true;
}

void adopt_colors(const MaskSurvey& survey, std::optional<int64_t> ignored, Preprocessing& options,
                  std::vector<std::string>& notes) {
  if (survey.colors.size() > kMaxColors) {
    fail(
        "{}: the masks have more than {} colours, so they were smoothed or are no masks. If each colour is an object, "
        "{}.",
        survey.colors.rbegin()->second, kMaxColors, kInstanceAdvice);
  }
  if (adopt_one_hot(survey, options, notes)) return;
  for (const auto& [color, file] : survey.colors) {
    // Black keeps its place, since the loss leaves out class 0 then.
    if (!ignored || color == 0 || color != ignored_color(*ignored)) options.colors.push_back(color_text(color));
  }
  notes.push_back(fmt::format("{}, so each colour is a class: {}. data.colors gives them another order.",
                              survey.needs_colors, some_of(options.colors)));
}

/// Returns the number of classes.
int64_t adopt_numbers(const MaskSurvey& survey, std::optional<int64_t> ignored, Preprocessing& options,
                      std::vector<std::string>& notes) {
  MaskSurvey::Values numbers = survey.numbers;
  if (ignored) numbers.erase(*ignored);
  if (numbers.empty()) fail("{}: every pixel of the masks is loss.ignore_index or no data", survey.folder);
  const auto& [largest, file] = *numbers.rbegin();
  const bool is_white = largest == 255 || largest == 65535;
  std::vector<std::string> all;
  for (const auto& entry : numbers) all.push_back(std::to_string(entry.first));
  if (is_white && (numbers.size() == 2 || survey.are_binary) && numbers.contains(0) && options.classes.size() <= 2) {
    options.label_numbers = {0, largest};
    notes.push_back(numbers.size() == 2
                        ? fmt::format("the masks hold 0 and {0}, so {0} is class 1", largest)
                        : fmt::format("each mask holds 0 and one more of {}, which is class 1", some_of(all)));
    return 2;
  }
  if (!options.classes.empty()) return std::ssize(options.classes);
  // Class numbers leave few gaps.
  if (!is_white && largest < std::min(4 * std::ssize(numbers) + 16, kMaxMaskClasses)) return largest + 1;
  fail("{}: has the value {}, and the masks' values ({}) do not count classes from 0. {} If they number objects, {}.",
       file, largest, some_of(all),
       all.size() > 64 ? "Were they smoothed? Save them without interpolation, or list the classes in data.classes."
                       : fmt::format("Set loss.ignore_index = {} to leave it out, or list the value of each class in "
                                     "data.label_numbers. If they were smoothed, save them without interpolation.",
                                     largest),
       kInstanceAdvice);
}

}  // namespace

MaskSurvey::MaskSurvey(const Image& mask, const std::string& file) {
  const int64_t most = mask.channels == 1 ? kMaxInstances : kMaxMaskClasses;
  for_each_mask_run(mask, file, [&](const MaskValue& value, int64_t /*first*/, int64_t /*count*/) {
    if (value.color == kNoData) return;
    colors.try_emplace(value.color, file);
    if (value.number) numbers.try_emplace(*value.number, file);
    if (value.number && !mask.palette.empty()) palette_[*value.number] = value.color;
    if (!value.number && needs_colors.empty()) needs_colors = file + " is in colour";
    if (std::ssize(colors) > most) fail("{}: has more than {} values, so it was smoothed or is no mask", file, most);
  });
  shapes = MaskShapes(mask);
  const size_t others = numbers.size() - numbers.count(0);
  are_binary = others == 0 || (others == 1 && is_binary_white(numbers.rbegin()->first));
}

// Programs that shrink PNG files give each its own palette, whose numbers then mean nothing.
void MaskSurvey::merge(const MaskSurvey& other) {
  if (needs_colors.empty()) needs_colors = other.needs_colors;
  for (const auto& [number, color] : other.palette_) {
    if (palette_.try_emplace(number, color).first->second == color || !needs_colors.empty()) continue;
    needs_colors = fmt::format("{} has another palette than {}", other.numbers.at(number), numbers.at(number));
  }
  shapes.merge(other.shapes);
  are_binary = are_binary && other.are_binary;
  numbers.insert(other.numbers.begin(), other.numbers.end());
  colors.insert(other.colors.begin(), other.colors.end());
}

void adopt_mask_classes(const MaskSurvey& survey, std::optional<int64_t> ignored, Preprocessing& options,
                        std::vector<std::string>& notes) {
  if (names_instances(options)) return;
  if (options.classes.empty() && options.colors.empty() && options.label_numbers.empty()) check_are_classes(survey);
  if (options.colors.empty() && !survey.needs_colors.empty()) adopt_colors(survey, ignored, options, notes);
  int64_t count = std::ssize(options.colors) > 0 ? std::ssize(options.colors) : std::ssize(options.label_numbers);
  if (count == 0) count = adopt_numbers(survey, ignored, options, notes);
  if (count < 2) fail("{}: the masks hold only one class, so there is nothing to learn", survey.folder);
  if (!options.classes.empty() && std::ssize(options.classes) != count)
    fail("[data]: classes has {} names, but the masks have {} classes", options.classes.size(), count);
  for (size_t label = options.classes.size(); label < to_size(count); ++label)
    options.classes.push_back(options.colors.empty() ? std::to_string(label) : options.colors[label]);
}

MaskClasses::MaskClasses(const Preprocessing& options, std::optional<int64_t> ignored)
    : by_color_(!options.colors.empty()),
      merges_instances_(names_instances(options)),
      count_(std::ssize(options.classes)),
      ignored_(ignored) {
  if (count_ == 0 || count_ > kMaxMaskClasses) fail("[data]: classes must list from 2 to {} names", kMaxMaskClasses);
  const auto ignored_value = ignored && by_color_ ? std::optional(ignored_color(*ignored)) : ignored;
  for (size_t label = 0; label < to_size(count_); ++label) {
    const int64_t value = label < options.colors.size()          ? parse_color(options.colors[label])
                          : label < options.label_numbers.size() ? options.label_numbers[label]
                                                                 : static_cast<int64_t>(label);
    if (!classes_.emplace(value, label).second) fail("[data]: colors lists {} twice", color_text(value));
    if (ignored == static_cast<int64_t>(label) && value != ignored_value)
      fail("loss.ignore_index is {0}, which is also the number of the class {1}", label,
           excerpt(options.classes[label]));
  }
  if (ignored_value) classes_[*ignored_value] = kIgnored;
}

int64_t MaskClasses::class_of(int64_t value, const std::string& file) const {
  if (const auto entry = classes_.find(value); entry != classes_.end()) return entry->second;
  std::vector<std::string> known;
  const auto text = [&](int64_t each) { return by_color_ ? color_text(each) : std::to_string(each); };
  for (const auto& [each, label] : classes_) {
    if (label != kIgnored) known.push_back(text(each));
  }
  fail("{}: has the value {}, which is no class. Those are {}. To leave its pixels out, set loss.ignore_index = {}.{}",
       file, text(value), some_of(known), by_color_ ? fmt::format("{:#08x}", value) : text(value),
       count_ == 2 ? fmt::format(" If the masks number objects, {}.", kInstanceAdvice) : "");
}

bool MaskClasses::has_other_white(const Image& mask, const std::string& file) const {
  const auto is_white_class = [](const auto& entry) { return entry.second == 1 && is_binary_white(entry.first); };
  if (by_color_ || count_ != 2 || std::ranges::none_of(classes_, is_white_class)) return false;
  std::set<int64_t> others;
  for_each_mask_run(mask, file, [&](const MaskValue& value, int64_t /*first*/, int64_t /*count*/) {
    if (value.number && value.number != 0 && value.number != ignored_ && others.size() < 2)
      others.insert(*value.number);
  });
  return others.size() == 1 && is_binary_white(*others.begin()) && !classes_.contains(*others.begin());
}

void MaskClasses::check(const MaskSurvey& survey) const {
  if (!by_color_ && !merges_instances_ && !survey.needs_colors.empty())
    fail("{}, but the classes are numbers. List their colours in data.colors.", survey.needs_colors);
}

Image MaskClasses::apply(const Image& mask, const std::string& file) const {
  Image result = Image::blank(mask.size(), 1, count_ < 256 ? PixelType::Bits8 : PixelType::Bits16);
  const bool is_binary = merges_instances_ || has_other_white(mask, file);
  const auto label_of = [&](const MaskValue& value) {
    if (value.color == kNoData && !ignored_) {
      fail(
          "{}: has pixels with no data, as NaN or as its no-data value. To leave them out, set loss.ignore_index to a "
          "number that is no class, such as -1.",
          file);
    }
    if (value.color == kNoData || (ignored_ && value.number == ignored_ && !classes_.contains(value.color)))
      return +kIgnored;
    if (is_binary && !value.number) return value.color == ignored_ ? kIgnored : int64_t{1};
    if (is_binary && value.number > 0 && value.number != ignored_) return int64_t{1};
    return class_of(by_color_ ? value.color : value.number.value_or(-1), file);
  };
  for_each_mask_run(mask, file, [&](const MaskValue& value, int64_t first, int64_t count) {
    const int64_t label = label_of(value);
    with_numbers(result, [&]<class T>(std::span<T> numbers) {
      std::fill_n(numbers.data() + first, count, stored_as<T>(static_cast<float>(label)));
    });
  });
  return result;
}

std::vector<uint32_t> class_colors(const Setting& data, int64_t classes) {
  constexpr std::array<uint32_t, 16> kFirst{0x101418, 0xf2b134, 0x2f7ed8, 0xd9432f, 0x3fae6b, 0x9b5fc0,
                                            0x5fd4d9, 0xf08cb8, 0x8c5a2b, 0xc5e04a, 0x1c3f94, 0xf7e7c3,
                                            0x0f6b5c, 0x8f1d4e, 0xb3c7f7, 0xe06c00};
  std::vector<std::string> given;
  if (data["colors"]) decode(data["colors"], given);
  std::vector<uint32_t> colors;
  colors.reserve(to_size(classes));
  for (size_t label = 0; label < to_size(classes); ++label) {
    colors.push_back(label < given.size()    ? static_cast<uint32_t>(parse_color(given[label]))
                     : label < kFirst.size() ? kFirst[label]
                                             : random::mix(static_cast<uint32_t>(label)) >> 8);
  }
  return colors;
}

}  // namespace tarn
