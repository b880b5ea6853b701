#include "data/csv/fields.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "config/text.hpp"

namespace tarn::csv {
namespace {

constexpr size_t npos = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

/// Whether `digits` is a whole number with `mark` between its thousands.
bool is_grouped(std::string_view digits, char mark) {
  if (digits.size() < 5 || digits.size() % 4 == 0 || digits.front() == '0') return false;
  for (size_t i = 0; i < digits.size(); ++i) {
    if ((digits.size() - i) % 4 == 0 ? digits[i] != mark : !is_digit(digits[i])) return false;
  }
  return true;
}

std::optional<double> parse(std::string_view digits, char decimal) {
  const std::string_view whole = digits.substr(0, digits.find(decimal));
  const size_t last_group = digits.rfind(other_mark(decimal));
  std::array<char, 128> plain;
  if (digits.size() > plain.size()) return std::nullopt;
  if (last_group != npos && (last_group > whole.size() || !is_grouped(whole, other_mark(decimal)))) return std::nullopt;
  char* end = std::remove_copy(digits.begin(), digits.end(), plain.data(), other_mark(decimal));
  std::replace(plain.data(), end, ',', '.');
  double number = 0;
  const auto result = std::from_chars(plain.data(), end, number);
  const bool good = result.ec == std::errc() && result.ptr == end && number <= std::numeric_limits<float>::max();
  return good ? std::optional(number) : std::nullopt;
}

}  // namespace

bool Records::next(Record& record) {
  while (!rest_.empty()) {
    split_line(record);
    if (record.filled > 0 || record.problem != nullptr) return true;
  }
  return false;
}

/// Takes nothing unless a closing quote ends the field.
std::optional<std::string_view> Records::take_quoted() {
  size_t close = rest_.find('"', 1);
  while (close != npos && rest_.substr(close).starts_with("\"\"")) close = rest_.find('"', close + 2);
  if (close == npos) return std::nullopt;
  size_t after = close + 1;
  while (after < rest_.size() && rest_[after] == ' ' && separator_ != ' ') ++after;
  if (after < rest_.size() && !ends_field(rest_[after])) return std::nullopt;
  const std::string_view field = rest_.substr(1, close - 1);
  for (size_t i = 0; i < field.size(); ++i) line_ += field[i] == '\n' || (field[i] == '\r' && rest_[i + 2] != '\n');
  rest_.remove_prefix(after);
  return field;
}

void Records::split_line(Record& record) {
  record.line = line_;
  record.fields.clear();
  record.filled = 0;
  record.problem = nullptr;
  for (bool more = true; more;) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    std::optional<std::string_view> field;
    if (rest_.starts_with('"') && !(field = take_quoted())) record.problem = "a quote is not closed";
    if (!field) {
      const auto* end = std::ranges::find_if(rest_, [this](char c) { return ends_field(c); });
      field = std::string_view(rest_.begin(), end);
      rest_.remove_prefix(field->size());
    }
    if (record.fields.size() == Record::kMaxFields) {
      record.problem = "the row is past the limit of 1048576 fields";
    } else if (!record.fields.emplace_back(trimmed(*field)).empty()) {
      record.filled = record.fields.size();
    }
    more = rest_.starts_with(separator_);
    rest_.remove_prefix(!more && rest_.starts_with("\r\n") ? 2 : std::min<size_t>(rest_.size(), 1));
  }
  ++line_;
}

std::string text_of(std::string_view field) {
  std::string text;
  for (size_t i = 0; i < field.size(); i += field.substr(i).starts_with("\"\"") ? 2 : 1) text += field[i];
  return text;
}

std::optional<double> Numbers::read(std::string_view field) {
  if (!field.empty() && field.size() < 10 && std::ranges::all_of(field, is_digit)) {
    int32_t whole = 0;
    for (const char digit : field) whole = whole * 10 + (digit - '0');
    return whole;
  }
  constexpr std::string_view kMinusSign = "\xe2\x88\x92";
  const size_t minus = field.starts_with(kMinusSign) ? kMinusSign.size() : field.starts_with('-');
  field.remove_prefix(minus > 0 ? minus : field.starts_with('+'));
  if (field.empty() || !(is_digit(field[0]) || field[0] == '.' || field[0] == ',')) return std::nullopt;
  const std::optional<double> number = read_marked(field);
  return number && minus > 0 ? -*number : number;
}

std::optional<double> Numbers::read_marked(std::string_view field) {
  const size_t last = field.find_last_of(".,");
  if (given_ || last == npos) return parse(field, given_ ? decimal_ : '.');
  const bool repeated = field.find(field[last]) != last;
  const char decimal = repeated ? other_mark(field[last]) : field[last];
  if (decimal_ != 0 && decimal_ != decimal) return std::nullopt;
  const std::optional<double> number = parse(field, decimal);
  if (!number) return std::nullopt;
  if (repeated || !is_grouped(field, decimal)) {
    doubt_ = {};
  } else if (decimal_ == 0) {
    doubt_ = field;
  }
  decimal_ = decimal;
  return number;
}

}  // namespace tarn::csv
