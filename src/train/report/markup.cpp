// Text, numbers and pictures as they go into the page.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "data/images/image.hpp"
#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

std::string base64(const std::vector<uint8_t>& bytes) {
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

std::string capitalized(std::string text) {
  // A name such as mAP keeps its spelling.
  if (text.size() > 1 && text[0] >= 'a' && text[0] <= 'z' && !(text[1] >= 'A' && text[1] <= 'Z')) text[0] += 'A' - 'a';
  return text;
}

std::string grouped(int64_t number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string percent(double share) { return std::isnan(share) ? "-" : fmt::format("{:.1f}%", 100 * share); }

std::string rounded(double value) { return fmt::format("{:.4g}", value); }

std::string swatch(uint32_t color) {
  return fmt::format(R"(<span class="swatch" style="background:#{:06x}"></span>)", color);
}

std::string paragraphs(const std::vector<std::string>& lines) {
  std::string text;
  for (const std::string& line : lines) text += fmt::format("<p class=\"note\">{}</p>\n", escaped(line));
  return text;
}

std::string headline(std::string_view name, std::string_view value) {
  return fmt::format("<div class=\"card\"><dt>{}<dd>{}</div>\n", escaped(name), escaped(value));
}

std::string image(const Image& picture, std::string_view description) {
  return fmt::format(R"(<img alt="{}" src="data:image/png;base64,{}">)", escaped(description),
                     base64(encode_png(picture)));
}

}  // namespace tarn::html
