// Text, numbers and pictures as they go into the page.

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <array>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

using Bytes = std::vector<uint8_t>;

void append_word(Bytes& bytes, uint64_t word) {
  for (const int shift : {24, 16, 8, 0}) bytes.push_back(static_cast<uint8_t>(word >> shift));
}

void append_chunk(Bytes& png, std::string_view type, const Bytes& content) {
  append_word(png, content.size());
  const size_t start = png.size();
  png.insert(png.end(), type.begin(), type.end());
  png.insert(png.end(), content.begin(), content.end());
  append_word(png, crc32_z(0, &png[start], png.size() - start));
}

Bytes compressed_rows(const Pixels& pixels) {
  const int64_t pitch = pixels.width * pixels.channels;
  Bytes rows;
  for (auto row = pixels.bytes.begin(); row != pixels.bytes.end(); row += pitch) {
    rows.push_back(0);  // no filter
    rows.insert(rows.end(), row, row + pitch);
  }
  uLongf size = compressBound(rows.size());
  Bytes result(size);
  const int status = compress2(result.data(), &size, rows.data(), rows.size(), Z_BEST_SPEED);
  if (status != Z_OK) fail("cannot compress a picture: {}", zError(status));
  result.resize(size);
  return result;
}

Bytes png_of(const Pixels& pixels) {
  constexpr std::array<uint8_t, 4> kColourTypes{0, 4, 2, 6};
  Bytes header;
  append_word(header, to_size(pixels.width));
  append_word(header, to_size(pixels.height));
  for (const int byte : {8, int{kColourTypes.at(to_size(pixels.channels - 1))}, 0, 0, 0}) {
    header.push_back(static_cast<uint8_t>(byte));
  }
  Bytes png{0x89, 'P', 'N', 'G', '\r', '\n', 0x1A, '\n'};
  append_chunk(png, "IHDR", header);
  append_chunk(png, "IDAT", compressed_rows(pixels));
  append_chunk(png, "IEND", {});
  return png;
}

std::string base64(const Bytes& bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t first = 0; first < bytes.size(); first += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - first);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= uint32_t{bytes[first + i]} << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[group >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

}  // namespace

std::string escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "&<>\"'";
  constexpr std::array<std::string_view, 5> kEntities{"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string result;
  for (const char letter : text) {
    if (const size_t special = kSpecial.find(letter); special != std::string_view::npos) {
      result += kEntities[special];
    } else {
      result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result;
}

std::string class_name(const Data& data, int64_t label) {
  return label < std::ssize(data.class_names) ? escaped(data.class_names[to_size(label)]) : std::to_string(label);
}

std::string grouped(int64_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string rounded(double value) { return fmt::format("{:.4g}", value); }

std::string image(const Pixels& pixels, std::string_view description) {
  return fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escaped(description), base64(png_of(pixels)));
}

}  // namespace tarn::html
