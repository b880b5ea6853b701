#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tarn::csv {

/// A row of text. Fields have lost their padding and their outer quotes.
struct Record {
  static constexpr size_t kMaxFields = 1 << 20;

  /// Where it starts, from 1.
  int64_t line = 0;
  std::vector<std::string_view> fields;
  /// The number of fields without the empty ones at the end.
  size_t filled = 0;
  /// Why it could not be split, if so.
  const char* problem = nullptr;
};

/// Splits text into records, passing over those that hold nothing. A space as separator stands for a run of them.
class Records {
 public:
  Records(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  /// Returns false at the end.
  bool next(Record& record);

 private:
  void split_line(Record& record);
  std::optional<std::string_view> take_quoted();
  bool ends_field(char c) const { return c == separator_ || c == '\n' || c == '\r'; }

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

/// A field's text, in which a doubled quote is one.
std::string text_of(std::string_view field);

/// Reads the numbers of one file, and learns from them whether it writes a decimal point or a comma.
class Numbers {
 public:
  /// `decimal` is 0 unless the user has named it.
  explicit Numbers(char decimal = 0) : decimal_(decimal), given_(decimal != 0) {}

  /// Nothing unless the field is a number that is finite as a float32.
  std::optional<double> read(std::string_view field);
  /// The decimal mark so far; 0 if none was seen.
  char decimal() const { return decimal_; }
  /// A number such as 1,234 that was read as a fraction, if nothing has shown that it is one.
  std::string_view doubt() const { return doubt_; }

 private:
  std::optional<double> read_marked(std::string_view field);

  char decimal_;
  bool given_;
  std::string_view doubt_;
};

}  // namespace tarn::csv
