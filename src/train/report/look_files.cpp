// The sizes of a data set's files, and those that are copies or near copies.
#include <fmt/format.h>

#include "data/images/image.hpp"
#include "data/media/sound.hpp"
#include "data/splits/held_out.hpp"
#include "train/report/look.hpp"

namespace tarn::html {
namespace {

/// What is kept of each file that was opened.
class OpenedFiles : public Dataset {
 public:
  static constexpr int64_t kSide = 16;

  struct File {
    const std::string* path = nullptr;
    bool is_test = false;
    /// Its pixels or seconds, and its size in words.
    std::pair<double, std::string> size{};
    uint64_t identity = 0;
    /// Blank unless it is a picture.
    std::array<uint8_t, kSide * kSide> thumbnail{};
  };

  static File open(File file, const Preprocessing& options) {
    file.identity = identity_of_file(*file.path);
    if (options.sample_rate > 0) {
      const Sound sound = read_sound(*file.path);
      const double seconds = static_cast<double>(sound.samples.size()) / static_cast<double>(sound.rate);
      file.size = {seconds, fmt::format("{:.1f} s at {} Hz", seconds, sound.rate)};
      return file;
    }
    const Image image = read_image_file(*file.path, options, 0).image;
    file.size = {image.pixel_count(),
                 fmt::format("{}, {} channel{} of {} bits",
                             image.height > 1 ? size_text(image.size()) : grouped(image.width) + " rows",
                             image.channels, image.channels > 1 ? "s" : "", 8 * bytes_of(image.type))};
    if (image.height == 1 || image.planes > 1) return file;
    const std::vector<float> values = sample_of(resize(image, kSide, kSide));
    std::array<float, kSide * kSide> grey{};
    for (size_t at = 0; at < values.size(); ++at) grey[at % grey.size()] += values[at];
    const auto [low, high] = std::ranges::minmax(grey);
    for (size_t at = 0; at < grey.size(); ++at)
      file.thumbnail[at] = stored_as<uint8_t>(255 * (grey[at] - low) / (high - low));
    return file;
  }

  int64_t size() const override { return std::ssize(files); }
  Shape sample_shape() const override { return {1, kSide, kSide}; }
  void read(int64_t index, std::span<float> values) const override {
    std::ranges::copy(files[to_size(index)].thumbnail, values.begin());
  }
  int64_t label(int64_t /*index*/) const override { return 0; }
  std::string place_of(int64_t index) const override { return *files[to_size(index)].path; }
  uint64_t identity(int64_t index) const override { return files[to_size(index)].identity; }

  std::deque<File> files;
};

std::string sizes_section(const OpenedFiles& opened) {
  constexpr size_t kMostRows = 8;
  std::map<std::string, std::pair<int64_t, const OpenedFiles::File*>> by_size;
  for (const OpenedFiles::File& file : opened.files)
    ++by_size.try_emplace(file.size.second, 0, &file).first->second.first;
  std::vector<std::pair<int64_t, const OpenedFiles::File*>> sizes(by_size.size());
  std::ranges::transform(by_size, sizes.begin(), [](const auto& entry) { return entry.second; });
  std::ranges::stable_sort(sizes, std::greater(), [](const auto& entry) { return entry.first; });
  std::string rows;
  const auto add = [&](std::string_view remark, const OpenedFiles::File& file) {
    const int64_t count = by_size[file.size.second].first;
    rows +=
        fmt::format(R"(<tr><td class="text">{}{}<td class="bar" style="--share:{}">{}<td class="text place">{})",
                    remark, file.size.second, percent(static_cast<double>(count) / static_cast<double>(opened.size())),
                    grouped(count), escaped(*file.path));
  };
  for (size_t row = 0; row < std::min(sizes.size(), kMostRows); ++row) add("", *sizes[row].second);
  if (sizes.size() > kMostRows) {
    const auto [smallest, largest] = std::ranges::minmax_element(opened.files, {}, &OpenedFiles::File::size);
    add("the smallest: ", *smallest);
    add("the largest: ", *largest);
  }
  return fmt::format(
      R"(<h2>Sizes</h2><figure class="card"><table><tr><th class="text">Size<th>Files<th class="text">Such as{}</table><figcaption>{}</figcaption></figure>)",
      rows,
      sizes.size() > kMostRows ? fmt::format("These are the commonest of {} sizes.", grouped(std::ssize(sizes))) : "");
}

std::string copies_section(const OpenedFiles& opened, const Preprocessing& options, std::vector<std::string>& notes) {
  constexpr size_t kMostShown = 12;
  const std::vector<int32_t> firsts = group_copies(opened, identities_of(opened), true);
  // The training files come first, so an original is one of those if its group has any.
  std::vector<std::pair<const OpenedFiles::File*, const OpenedFiles::File*>> pairs;
  for (size_t file = 0; file < firsts.size(); ++file) {
    if (to_size(firsts[file]) != file) pairs.emplace_back(&opened.files[to_size(firsts[file])], &opened.files[file]);
  }
  if (pairs.empty()) return R"(<h2>Near copies</h2><p class="note">None was found.</p>)";
  const auto crosses = [](const auto& pair) { return pair.first->is_test != pair.second->is_test; };
  const auto leaks = std::stable_partition(pairs.begin(), pairs.end(), crosses) - pairs.begin();
  notes.push_back(fmt::format("copies or near copies of other files: {}", pairs.size()));
  if (leaks > 0)
    notes.back() += fmt::format(", of which {} are test files like training files, and flatter the scores", leaks);
  std::string cards;
  for (const auto& pair : std::span(pairs).first(std::min(pairs.size(), kMostShown))) {
    const auto& [original, copy] = pair;
    cards +=
        card(fmt::format(R"(<div class="tiles">{}{}</div>)", picture_of_file(*original->path, options),
                         picture_of_file(*copy->path, options)),
             fmt::format("{}{}", original->identity == copy->identity ? "the same bytes" : "alike, or named as copies",
                         crosses(pair) ? R"(, <b class="wrong">in training and in the test</b>)" : ""),
             *original->path + " and " + *copy->path);
  }
  return fmt::format(
      R"(<h2>Near copies</h2><p class="note">{}. Where Tarn holds samples out itself, copies stay on one side.</p><div class="gallery wide">{}</div>)",
      capitalized(notes.back()), cards);
}

}  // namespace

std::string picture_of_file(const std::string& file, const Preprocessing& options) try {
  constexpr int64_t kSide = 160;
  const Image image = read_image_file(file, options, 0).image;
  const double scale =
      std::min(1.0, static_cast<double>(kSide) / static_cast<double>(std::max(image.width, image.height)));
  const auto scaled = [&](int64_t side) {
    return std::max<int64_t>(std::llround(scale * static_cast<double>(side)), 1);
  };
  return drawing(resize(image, scaled(image.width), scaled(image.height)), image.height == 1, false, kSide);
} catch (const Error&) {
  return {};
}

std::string files_sections(Glimpse& glimpse, std::vector<std::string>& notes) {
  constexpr uint64_t kMostBytes = 600'000'000;
  constexpr size_t kBatch = 256;
  const auto& parts = glimpse.glance.parts;
  uint64_t bytes = 0;
  for (const Glance::Part& part : parts) {
    for (const std::string& file : part.files) bytes += to_size(status_of(file).value_or(FileStatus()).size);
  }
  const size_t stride = std::max<size_t>(ceil_div(bytes, kMostBytes), 1);
  if (glimpse.options.shape.empty()) glimpse.options.shape = {3, 1, 1};
  OpenedFiles opened;
  BadItems bad(glimpse.glance);
  for (const Glance::Part& part : parts) {
    std::vector<const std::string*> files;
    for (size_t at = 0; at < part.files.size(); at += stride) files.push_back(&part.files[at]);
    read_in_parallel(
        files, bad,
        [&](const std::string* path) {
          return OpenedFiles::open({path, &part == &parts[1]}, glimpse.options);
        },
        [&](const std::string* /*path*/, OpenedFiles::File file) { opened.files.push_back(std::move(file)); }, kBatch);
  }
  if (stride > 1)
    notes.push_back(fmt::format("only one file in {} was opened, so training may still find a damaged one", stride));
  if (glimpse.glance.pair_stride > 1)
    notes.push_back(fmt::format("only one file in {} was compared with its target", glimpse.glance.pair_stride));
  return opened.files.empty() ? "" : sizes_section(opened) + copies_section(opened, glimpse.options, notes);
}

}  // namespace tarn::html
