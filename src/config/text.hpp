#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tarn {

/// Without spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view text);
/// A file's text without its byte order mark. Throws, naming `source`, if it is in UTF-16.
std::string_view utf8_text(std::string_view text, const std::string& source);
bool is_utf8(std::string_view text);
/// Visits each line that is not blank, trimmed and with its number.
void for_each_line(std::string_view text, const std::function<void(std::string_view, int64_t)>& visit);

/// Whether `text` is one of `words`, in any letter case.
bool is_one_of(std::string_view text, std::initializer_list<std::string_view> words);
/// Whether the path ends in one of `extensions`, such as ".png", in any letter case.
bool has_extension(const std::filesystem::path& path, std::initializer_list<std::string_view> extensions);
/// Whether a model file can hold `text` as a name: it is UTF-8, not empty and without NUL.
bool is_valid_name(std::string_view text);
/// In Unicode's form NFC, in which a letter and its accent are one character. Text that is not UTF-8 stays as it is.
std::string composed(std::string_view text);
/// The same without letter case, which is the one way in which that is ignored.
std::string folded(std::string_view text);
/// Whether they are equal once folded.
bool equal_ignoring_case(std::string_view a, std::string_view b);

/// Whether a dotted name such as "stage1.conv" is `outer`, or lies within it.
inline bool is_within(const std::string& name, const std::string& outer) {
  return (name + ".").starts_with(outer + ".");
}

std::optional<int64_t> whole_number(std::string_view text);
/// By their value if all are whole numbers, and otherwise as text.
void sort_names(std::vector<std::string>& names);
/// The start of `text` in quotes, for an error.
std::string excerpt(std::string_view text);
/// The first few items with commas between them, and the number of the others.
std::string some_of(const std::vector<std::string>& items);

/// A sentence for an error about `word`: the nearest of `known` if one is near, and otherwise all of them.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace tarn
