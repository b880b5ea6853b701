#include "data/inputs.hpp"

#include <algorithm>
#include <cmath>

#include "data/csv/table.hpp"
#include "data/images/image.hpp"
#include "data/readers.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

void take_image(const fs::path& path, const DataOptions& options, BadItems& bad, const TakeSample& take) {
  if (options.pixels == false && std::ranges::max(options.mean) > 1) {
    fail("{}: an image has values from 0 to 1, but the model was trained on values around {:.4g}. Give it an array.",
         path.string(), std::ranges::max(options.mean));
  }
  std::vector<uint8_t> bytes(to_size(image_shape(options).elements()));
  try {
    read_image(path, options, bytes);
  } catch (const Error& error) {
    return bad.add(error.what());
  }
  std::vector<float> values(bytes.begin(), bytes.end());
  for (float& value : values) value *= kPixelScale;
  take(values, {.file = path});
}

void take_rows(const fs::path& path, const DataOptions& options, BadItems& bad, const TakeSample& take) {
  const csv::Table table(path, options, csv::Table::Use::Prediction);
  // A model that has seen no table has no scale for one. If it takes images, whole numbers are taken as their pixels.
  bool pixels = options.pixels.value_or(options.shape.size() == 3 || options.format != "auto");
  if (pixels && !options.pixels) {
    BadItems later(true);
    table.read(later, [&](const csv::Table::Sample& sample) { return pixels = csv::are_bytes(sample.values); });
  }
  int64_t index = 0;
  const int64_t bad_before = bad.count();
  table.read(bad, [&](const csv::Table::Sample& sample) {
    std::vector<float> values = sample.values;
    for (float& value : values) value *= pixels ? kPixelScale : 1;
    take(values, {.file = path, .index = index++ + bad.count() - bad_before, .line = sample.line});
    return true;
  });
}

void take_array(const fs::path& path, const DataOptions& options, const TakeSample& take) {
  std::vector<NamedArray> arrays = map_arrays(path);
  if (arrays.size() > 1)
    std::erase_if(arrays, [&](const NamedArray& array) {
      const auto is_named = [&](const Column& column) { return column.name == array.tensor; };
      return array.is_labels() || std::ranges::any_of(options.label, is_named) ||
             std::ranges::any_of(options.ignore, is_named);
    });
  if (arrays.size() != 1) {
    fail("{}: has {} tensors that could be samples. List all but one in data.ignore.", path.string(), arrays.size());
  }
  std::vector<float> values(to_size(Shape(options.shape).elements()));
  Stored stored{.samples = arrays.front().view};
  const int64_t rows = stored.samples.rows();
  if (rows > 1 && rows * stored.samples.row_shape().elements() == std::ssize(values)) {
    stored.samples = stored.samples.as_one_row();
  }
  shape_samples(stored, options, arrays.front().place());
  for (int64_t index = 0; index < stored.samples.rows(); ++index) {
    stored.samples.read(index, values, stored.scale);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail("{}: sample {} holds NaN or infinity", arrays.front().place(), index);
    }
    take(values, {.file = path, .index = index});
  }
}

}  // namespace

void read_inputs(const fs::path& path, const DataOptions& options, BadItems& bad, const TakeSample& take) {
  if (is_folder(path)) {
    bool found = false;
    for_each_image(path, [&](const fs::path& file) {
      found = true;
      take_image(file, options, bad, take);
    });
    if (!found) fail("{}: holds no JPEG, PNG or BMP images", path.string());
    return;
  }
  std::error_code problem;
  if (!fs::exists(fs::status(path, problem))) fail("{}: cannot read: {}", path.string(), problem.message());
  const std::string_view format = format_of_file(path);
  if (format == "npy" || format == "safetensors") return take_array(path, options, take);
  if (format != "csv" && is_image_file(path)) return take_image(path, options, bad, take);
  if (format == "csv" || options.format == "csv" || has_extension(path, {".txt"})) {
    return take_rows(path, options, bad, take);
  }
  fail("{}: not a JPEG, PNG or BMP image, and not a .npy, .safetensors or .csv file", path.string());
}

}  // namespace tarn
