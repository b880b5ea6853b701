// Reads the axes of a stack from the descriptions of ImageJ, OME-TIFF and tifffile.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "config/text.hpp"
#include "data/images/codecs/tiff_file.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// An axis along which pages follow each other: C, Z, T, or any other letter if it is not known.
struct PageAxis {
  char name;
  int64_t size;
};
/// The fastest comes first.
using PageAxes = std::vector<PageAxis>;

/// The value of the first `key`, which ends with its equals sign, without quotes.
std::string_view value_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(std::min(text.find_first_not_of("\"'", at + key.size()), text.size()));
  return text.substr(0, text.find_first_of("\"'\r\n"));
}

int64_t size_after(std::string_view text, std::string_view key) {
  return whole_number(value_after(text, key)).value_or(1);
}

PageAxes ome_axes(std::string_view xml, int64_t samples) {
  PageAxes axes;
  for (const char name : value_after(xml, "DimensionOrder=").substr(0, 5)) {
    // SizeC includes the samples of an RGB page.
    const int64_t size = size_after(xml, fmt::format("Size{}=", name)) / (name == 'C' ? samples : 1);
    if (name != 'X' && name != 'Y') axes.push_back({name, size});
  }
  return axes;
}

/// From JSON such as {"shape": [2, 64, 64], "axes": "CYX"}.
PageAxes tifffile_axes(std::string_view text, int page_axes) {
  constexpr size_t kMaxBytes = 1 << 20;
  if (!text.starts_with('{') || text.size() > kMaxBytes) return {};
  auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object() || !json["shape"].is_array()) return {};
  std::string names = json["axes"].is_string() ? json["axes"].get<std::string>() : "";
  const nlohmann::json& shape = json["shape"];
  names.resize(shape.size(), 'Q');
  PageAxes axes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = shape[axis].is_number_integer() ? shape[axis].get<int64_t>() : 1;
    if (size > 1 && page_axes-- <= 0) axes.push_back({names[axis], size});
  }
  return axes;
}

/// OME-TIFF may also place each page by hand, which overrides the order of its axes.
bool places_channels_otherwise(std::string_view xml, const TiffStack& stack) {
  for (size_t at = 0; (at = xml.find("TiffData ", at)) != std::string_view::npos;) {
    const std::string_view element = xml.substr(at, xml.find('>', at) - at);
    const int64_t page = whole_number(value_after(element, "IFD=")).value_or(0);
    if (whole_number(value_after(element, "FirstC=")).value_or(0) != page / stack.channel_step % stack.channels)
      return true;
    at += element.size();
  }
  return false;
}

}  // namespace

TiffStack::TiffStack(std::string_view description, int64_t pages, int64_t samples, int page_axes) {
  PageAxes axes = is_imagej(description) ? PageAxes{{'C', size_after(description, "\nchannels=")},
                                                    {'Z', size_after(description, "\nslices=")},
                                                    {'T', size_after(description, "\nframes=")}}
                  : is_ome(description)  ? ome_axes(description, std::max<int64_t>(samples, 1))
                                         : tifffile_axes(description, page_axes);
  std::erase_if(axes, [](const PageAxis& axis) { return axis.size <= 1; });
  for (const PageAxis& axis : axes) claimed *= static_cast<double>(axis.size);
  if (pages == 1) return;

  constexpr std::string_view kAdvice = "Save it as an ImageJ hyperstack, or as a .npy array.";
  const auto is_named = [](const PageAxis& axis) { return axis.name == 'C' || axis.name == 'Z' || axis.name == 'T'; };
  if (axes.size() > 1 && !std::ranges::all_of(axes, is_named))
    fail("its pages run along {} axes, and it does not say which has the channels. {}", axes.size(), kAdvice);
  const auto channel_axis = std::ranges::find(axes, 'C', &PageAxis::name);
  has_several_volumes = axes.size() > (channel_axis == axes.end() ? 1 : 2);
  if (channel_axis == axes.end()) return;

  // An OME-TIFF may be one of a set of files, each with the planes of one channel.
  const bool has_one_channel = is_ome(description) && !value_after(description, "FileName=").empty() &&
                               pages != channel_axis->size && claimed > static_cast<double>(pages) &&
                               std::ranges::find(axes, pages, &PageAxis::size) != axes.end();
  if (has_one_channel) {
    has_several_volumes = false;
    return;
  }
  if (claimed != static_cast<double>(pages) || samples > 1) {
    fail("its {} pages are not the {} grey channels of one image that it describes. {}", pages, channel_axis->size,
         kAdvice);
  }
  channels = channel_axis->size;
  for (auto axis = axes.begin(); axis != channel_axis; ++axis) channel_step *= axis->size;
  if (places_channels_otherwise(description, *this)) fail("its channels do not follow its DimensionOrder. {}", kAdvice);
}

}  // namespace tarn
