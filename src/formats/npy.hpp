#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tarn {

/// How a file stores a number. Unlike DType, it covers what can be read but not computed with.
struct NumberType {
  /// The last two are text that is padded with zeros to `size` bytes.
  enum class Kind : uint8_t { Bool, Unsigned, Signed, Float, BFloat, Utf8, Utf32 };

  Kind kind = Kind::Float;
  size_t size = 4;
  bool big_endian = false;

  bool is_floating() const { return kind == Kind::Float || kind == Kind::BFloat; }
  bool is_text() const { return kind == Kind::Utf8 || kind == Kind::Utf32; }
  bool operator==(const NumberType&) const = default;
};

constexpr NumberType kByteType{NumberType::Kind::Unsigned, 1};
constexpr NumberType kInt32Type{NumberType::Kind::Signed, 4};
constexpr NumberType kFloatType{NumberType::Kind::Float, 4};

/// From a text such as "<f4".
NumberType parse_npy_type(std::string_view text);

/// The content of a NumPy .npy file.
struct NpyArray {
  NumberType type;
  std::vector<int64_t> sizes;
  /// Whether the first axis varies fastest.
  bool fortran_order = false;
  /// Exactly the elements, within the file's bytes.
  std::span<const std::byte> values;
};

/// Finds the array in a file's bytes, and checks its sizes against them.
NpyArray parse_npy(std::span<const std::byte> file);

/// What comes before the elements of an array of unsigned or floating-point numbers.
std::string npy_header(NumberType type, const std::vector<int64_t>& sizes);

}  // namespace tarn
