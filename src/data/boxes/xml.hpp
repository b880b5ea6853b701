#pragma once

#include <algorithm>
#include <pugixml.hpp>

#include "tensor/fail.hpp"

namespace tarn {

/// A parsed file of VOC's or CVAT's, whose errors have their lines.
class XmlFile {
 public:
  XmlFile(std::string_view text, const std::string& source) : text_(text), source_(source) {
    if (const pugi::xml_parse_result result = document_.load_buffer(text.data(), text.size()); !result)
      fail("{}: not valid XML: {}", place_at(result.offset), result.description());
  }

  pugi::xml_node root() const { return document_.document_element(); }
  std::string place_of(const pugi::xml_node& node) const { return place_at(node.offset_debug()); }

 private:
  std::string place_at(ptrdiff_t offset) const {
    const std::string_view before = text_.substr(0, static_cast<size_t>(std::max<ptrdiff_t>(offset, 0)));
    return fmt::format("{}:{}", source_, std::ranges::count(before, '\n') + 1);
  }

  std::string_view text_;
  std::string source_;
  pugi::xml_document document_;
};

}  // namespace tarn
