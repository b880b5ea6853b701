// A file is a magic string, a version, the length of a header, that header as a Python dictionary, and the elements.
#include "formats/npy.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>

#include "tarn/shape.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

/// The header from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) fail("its header has no {}", key);
  header.remove_prefix(at + key.size());
  skip(header, "'\": ");
  return header;
}

std::vector<int64_t> parse_sizes(std::string_view text) {
  std::vector<int64_t> sizes;
  // Python 2 wrote an L after each number.
  for (skip(text, "( "); !text.starts_with(')'); skip(text, "L, ")) {
    int64_t size = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), size);
    if (problem != std::errc() || size < 0) fail("the shape in its header is not valid");
    if (sizes.size() == Shape::kMaxRank) fail("has more axes than the limit of {}", Shape::kMaxRank);
    sizes.push_back(size);
    text.remove_prefix(static_cast<size_t>(end - text.data()));
  }
  return sizes;
}

}  // namespace

NumberType parse_npy_type(std::string_view text) {
  if (text.starts_with('[')) fail("holds named fields. Save a plain array of numbers.");
  text = text.substr(0, std::min<size_t>(text.find_first_of("'\""), 16));
  const bool big_endian = text.starts_with('>');
  skip(text, "<>|=");
  if (text.size() == 2 && std::string_view("1248").find(text[1]) != std::string_view::npos) {
    const auto size = static_cast<size_t>(text[1] - '0');
    const bool swapped = big_endian && size > 1;
    if (text == "b1") return {NumberType::Kind::Bool, size};
    if (text[0] == 'u') return {NumberType::Kind::Unsigned, size, swapped};
    if (text[0] == 'i') return {NumberType::Kind::Signed, size, swapped};
    if (text[0] == 'f' && size > 1) return {NumberType::Kind::Float, size, swapped};
  }
  if (text.starts_with('U') || text.starts_with('S')) {
    uint32_t length = 0;
    std::from_chars(text.data() + 1, text.data() + text.size(), length);
    if (length > 0 && text[0] == 'S') return {NumberType::Kind::Utf8, length};
    if (length > 0) return {NumberType::Kind::Utf32, size_t{4} * length, big_endian};
  }
  if (text == "O") fail("the element type \"O\" is not supported. Save it with astype(str) or astype(float).");
  fail("the element type \"{}\" is not supported. Save integers, floating-point numbers or text.", text);
}

NpyArray parse_npy(std::span<const std::byte> file) {
  std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.starts_with("PK")) fail("is a zip archive. Unzip it, or end its name in .npz.");
  if (!text.starts_with(kMagic)) fail("not a .npy file");
  if (text.size() < kMagic.size() + 6) fail("truncated within its header");
  const int version = static_cast<uint8_t>(text[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  text.remove_prefix(kMagic.size() + 2);
  uint32_t length = 0;
  const size_t length_bytes = version == 1 ? 2 : 4;
  std::memcpy(&length, text.data(), length_bytes);
  text.remove_prefix(length_bytes);
  if (length > text.size()) fail("truncated within its header");
  const std::string_view header = text.substr(0, length);

  NpyArray array{parse_npy_type(value_of(header, "descr")), parse_sizes(value_of(header, "shape")),
                 value_of(header, "fortran_order").starts_with("True"), file.last(text.size() - length)};
  if (std::ranges::count(array.sizes, 0) > 0) fail("the array is empty");
  size_t bytes = array.type.size;
  for (const int64_t size : array.sizes) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > array.values.size()) {
      fail("truncated: {} bytes cannot hold the array that its header names", array.values.size());
    }
  }
  if (bytes < array.values.size()) fail("holds {} bytes after its array", array.values.size() - bytes);
  return array;
}

std::string npy_header(NumberType type, const std::vector<int64_t>& sizes) {
  // With the 10 bytes before it, the text fills 128, which aligns the elements.
  constexpr char kTextBytes = 118;
  const std::string text =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({},), }}", type.big_endian ? '>' : '<',
                  type.is_floating() ? 'f' : 'u', type.size, fmt::join(sizes, ", "));
  return fmt::format("\x93NUMPY\1{0}{1}{0}{2:<{3}}\n", '\0', kTextBytes, text, kTextBytes - 1);
}

}  // namespace tarn
