#include "predict/predictor_state.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "data/csv/table.hpp"
#include "data/images/image.hpp"
#include "data/images/pixels.hpp"
#include "data/media/decoder.hpp"
#include "data/media/sound.hpp"
#include "data/readers.hpp"
#include "data/units.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

std::vector<float> windows_of(Sound sound, const Preprocessing& options, Example* spans) {
  const std::vector<float> samples = at_model_rate(std::move(sound), options);
  const int64_t length = Shape(options.shape).elements();
  int64_t lead = 0;
  std::vector<float> windows = sound_windows(samples, length, &lead);
  const auto seconds = [&](int64_t at) {
    return std::round(1000 * static_cast<double>(std::clamp<int64_t>(at - lead, 0, std::ssize(samples))) /
                      static_cast<double>(options.sample_rate)) /
           1000;
  };
  for (int64_t at = 0; spans != nullptr && at < std::ssize(windows); at += length)
    spans->edit<Timeline>("timeline").stretches.push_back({0, seconds(at), seconds(at + length)});
  return windows;
}

void take_file(const fs::path& path, const Preprocessing& options, BadItems& bad, const TakeSample& take) {
  const Decoder decoder(options);
  if (options.pixels == false && std::ranges::max(options.mean) > 1) {
    fail("{}: an image has values from 0 to 1, but the model was trained on values around {:.4g}. Give it an array.",
         path_text(path), std::ranges::max(options.mean));
  }
  std::vector<float> values(to_size(decoder.shape().elements()));
  Prediction origin{.file = path};
  try {
    if (options.sample_rate > 0) {
      values = windows_of(read_sound(path), options, &origin.result);
    } else {
      UnitSurvey units;
      write_sample(decoder.read(path, units), values);
      units.check_fits(options);
    }
  } catch (const Error& error) {
    return bad.add(error.what());
  }
  take(values, std::move(origin));
}

float scale_of_rows(const csv::Table& table, const fs::path& path, const Preprocessing& options,
                    std::vector<std::string>& notes) {
  if (options.pixels) return *options.pixels ? kPixelScale : 1;
  UnitEvidence evidence{kFloatType};
  BadItems later(true);
  table.read(later, [&](const csv::Table::Sample& sample) {
    evidence.add(sample.values);
    return true;
  });
  if (evidence.whole) evidence.type = kInt32Type;
  return guess_scale(evidence, options, path_text(path), notes);
}

void take_rows(const fs::path& path, const Preprocessing& options, BadItems& bad, std::vector<std::string>& notes,
               const TakeSample& take) {
  const csv::Table table(path, options, csv::Table::Use::Prediction);
  std::ranges::copy(table.notes(), std::back_inserter(notes));
  const float scale = scale_of_rows(table, path, options, notes);
  std::vector<float> row(table.value_count());
  std::vector<float> values(row.size());
  RawDataset stored{.samples = {nullptr, std::as_bytes(std::span(row)), kFloatType, {1, std::ssize(row)}}};
  shape_samples(stored, options, path_text(path), notes);
  int64_t index = 0;
  table.read(bad, [&](const csv::Table::Sample& sample) {
    std::ranges::copy(sample.values, row.begin());
    stored.samples.read(0, values, scale);
    take(values, {.file = path, .index = index++ + bad.count(), .line = sample.line});
    return true;
  });
}

void take_array(const fs::path& path, const Preprocessing& options, std::vector<std::string>& notes,
                const TakeSample& take) {
  std::vector<NamedArray> arrays = map_arrays(path, options);
  const bool several = arrays.size() > 1;
  std::erase_if(arrays, [&](const NamedArray& array) {
    return array.view.type().is_text() || (several && (array.is_labels() || array.is_chosen_label(options)));
  });
  if (arrays.empty()) fail("{}: has no array of numbers that could be samples", path_text(path));
  if (arrays.size() > 1) {
    std::vector<std::string> names(arrays.size());
    std::ranges::transform(arrays, names.begin(), &NamedArray::tensor);
    fail("{}: has {} tensors that could be samples ({}). List all but one in data.ignore.", path_text(path),
         arrays.size(), some_of(names));
  }
  NamedArray& array = arrays.front();
  std::vector<float> values(to_size(Shape(options.shape).elements()));
  if (array.view.rows() > 1 && array.view.rows() * array.view.row_shape().elements() == std::ssize(values)) {
    array.view = array.view.as_one_row();
  }
  RawDataset stored{.samples = array.view};
  shape_samples(stored, options, array.place(), notes);
  check_finite(array);
  adopt_scale(stored, options, notes);
  for (int64_t index = 0; index < stored.samples.rows(); ++index) {
    stored.samples.read(index, values, stored.scale);
    take(values, {.file = path, .index = index});
  }
}

void take_any(const fs::path& path, const Preprocessing& options, BadItems& bad, std::vector<std::string>& notes,
              const TakeSample& take) {
  const Decoder decoder(options);
  if (is_folder(path)) {
    bool found = false;
    for_each_file(path, [&](const fs::path& file) {
      if (!decoder.holds(file)) return;
      found = true;
      take_file(file, options, bad, take);
    });
    if (!found) fail("{}: holds no {} {}s", path_text(path), decoder.formats(), decoder.noun());
    return;
  }
  std::error_code problem;
  if (!fs::exists(fs::status(path, problem))) fail("{}: cannot read: {}", path_text(path), problem.message());
  const std::string_view format = format_of_file(path);
  if (format == "npy" || format == "safetensors") return take_array(path, options, notes, take);
  if (format != "csv" && decoder.holds(path)) return take_file(path, options, bad, take);
  if (format == "csv" || options.format == "csv" || has_extension(path, {".txt"})) {
    return take_rows(path, options, bad, notes, take);
  }
  fail("{}: not a {} {}, and not a .npy, .npz, .safetensors or .csv file", path_text(path), decoder.formats(),
       decoder.noun());
}

Image conformed(Image image, int64_t channels, const Preprocessing& options) {
  check_image(image);
  check_has_data(image);
  if (image.channels == channels && image.palette.empty()) return image;
  if (!image.palette.empty()) image = without_palette(image);
  if (image.channels == 2 || image.channels == 4) remove_alpha(image, options.alpha);
  return with_channels(std::move(image), channels);
}

}  // namespace

Image in_model_units(Image image, const std::string& place, const Preprocessing& options) {
  UnitSurvey(image, place, options).check_fits(options);
  return scaled_by_white(std::move(image), options);
}

std::vector<float> values_of_input(const SampleInput& input, const Preprocessing& options, Example* spans) {
  const Shape shape(options.shape);
  std::vector<float> values;
  if (const auto* image = std::get_if<Image>(&input)) {
    values.resize(to_size(shape.elements()));
    const Image fitted = fit_image(conformed(*image, image_shape(options)[0], options), options);
    write_sample(in_model_units(fitted, "the image", options), values);
  } else if (const auto* sound = std::get_if<Sound>(&input)) {
    values = windows_of(*sound, options, spans);
  } else if (const auto* path = std::get_if<fs::path>(&input)) {
    std::vector<std::string> notes;
    read_inputs(*path, options, notes, [&](std::span<const float> sample, const Prediction& origin) {
      if (spans != nullptr) *spans = origin.result;
      if (!values.empty()) fail("{}: holds more than one sample", path_text(*path));
      values.assign(sample.begin(), sample.end());
    });
  } else {
    values = std::get<std::vector<float>>(input);
  }
  if (std::ssize(values) != shape.elements() && (values.empty() || std::holds_alternative<std::vector<float>>(input)))
    fail("a sample of {} has {} values, got {}", shape.str(), shape.elements(), values.size());
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); }))
    fail("the sample holds NaN or infinity");
  return values;
}

Image image_of_input(const SampleInput& input, const Preprocessing& options) {
  const Shape shape(options.shape);
  if (const auto* image = std::get_if<Image>(&input)) return conformed(*image, shape[0], options);
  if (const auto* path = std::get_if<fs::path>(&input)) return read_image_file(*path, options, shape[0]).image;
  const std::vector<float> values = fit_sound(values_of_input(input, options), shape.elements());
  return unscaled_by_white(image_of(values, shape[0], spatial_size(shape)), PixelType::Float, options);
}

void read_inputs(const fs::path& path, const Preprocessing& options, std::vector<std::string>& notes,
                 const TakeSample& take) {
  BadItems bad(options.skip_bad);
  take_any(path, options, bad, notes, take);
  std::ranges::move(bad.notes(), std::back_inserter(notes));
}

}  // namespace tarn
