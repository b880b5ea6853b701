#include "data/readers.hpp"
#include "system/memory.hpp"
#include "tensor/fail.hpp"

#include <algorithm>

namespace tarn {
namespace {

auto preprocessing_keys(auto& t) {
  return std::tie(t.shape, t.label_numbers, t.mean, t.std, t.trained_range, t.classes, t.colors, t.columns, t.units,
                  t.format, t.resize, t.interpolation, t.alpha, t.separator, t.decimal, t.resampling, t.excerpt,
                  t.groups, t.regression, t.pixels, t.header, t.channels_last, t.label, t.ignore, t.label_position,
                  t.target_channels, t.white, t.crop_fraction, t.noise, t.downscale, t.sample_rate, t.skip_bad);
}

}  // namespace

Preprocessing::Preprocessing(const DataOptions& request) { preprocessing_keys(*this) = preprocessing_keys(request); }

DataOptions Preprocessing::laid_over(DataOptions request) const {
  preprocessing_keys(request) = preprocessing_keys(*this);
  return request;
}

void decode(const Setting& setting, Column& column) {
  if (const auto* position = setting.get_if<int64_t>()) {
    column = {{}, *position};
  } else if (const auto* name = setting.get_if<std::string>(); name != nullptr && !name->empty()) {
    column = {*name};
  } else {
    fail("must be a column's name or its position, got {}", setting.str());
  }
}

Setting encode(const Column& column) { return column.name.empty() ? encode(column.position) : encode(column.name); }

void DataOptions::declare(Schema& schema) {
  schema.add("format", format, "The kind of files")
      .one_of({"auto", "images", "audio", "csv", "npy", "safetensors", "idx", "cifar", "cifar10", "cifar100"});
  schema.add("path", path, "The file or folder of the data");
  schema.add("test_path", test_path, "The file or folder of the test data");
  schema.add("shape", shape, "One sample's shape, if it is not model.input").at_least(1);
  schema.add("validation", validation, "The share to hold out if there is no test data").at_least(0).below(1);
  schema.add("seed", seed, "Chooses that share; the configuration's seed if not given");
  schema.add("split_of", split_of, "Written by training: the number of samples that the share was taken from");
  schema.add("split_hash", split_hash, "Written by training: stands for that share");
  schema.add("mean", mean, "Subtracted from the values: one number or one per channel; measured if not given");
  schema.add("std", std, "Divides them after that; measured if not given").above(0);
  schema.add("classes", classes, "The names of the classes");
  schema.add("skip_bad", skip_bad, "Count and leave out images and rows that cannot be read");
  schema.add("cache", cache, "The folder for decoded data");
  schema.add("resize", resize, "How an image of another size is fitted").one_of({"crop", "pad", "stretch"});
  schema.add("crop_fraction", crop_fraction, "The share of the shorter side that crop keeps").at_least(0.01).at_most(1);
  schema.add("interpolation", interpolation, "The filter for resizing")
      .one_of({"bilinear", "bicubic", "pillow_bilinear", "pillow_bicubic"});
  schema.add("alpha", alpha, "What shows through transparent pixels").one_of({"white", "black", "ignore"});
  schema.add("regression", regression, "Whether the labels are numbers to predict, and not classes");
  schema.add("pixels", pixels, "Whether the values are divided by 255");
  schema.add("label", label, "The column or tensor of the labels; several columns are targets for regression");
  schema.add("ignore", ignore, "Columns or tensors to leave out");
  schema.add("columns", columns, "The names of the value columns; all others if not given");
  schema.add("header", header, "Whether a row names the columns; detected if not given");
  schema.add("separator", separator, "Detected if not given").one_of({",", ";", "\t", "|", " "});
  schema.add("decimal", decimal, "The decimal mark; detected if not given").one_of({".", ","});
  schema.add("labels_path", labels_path, "The array file with the labels for path");
  schema.add("test_labels_path", test_labels_path, "The array file with the labels for test_path");
  schema.add("coarse", coarse, "Use the 20 coarse classes of CIFAR-100");
  schema.add("channels_last", channels_last, "Whether rows, and arrays that fit both ways, have their channels last");
  schema.add("label_numbers", label_numbers, "The label that stands for each class, if they do not count from 0");
  schema.add("label_position", label_position, "Written by training: how many value columns came before the label")
      .at_least(0);
  schema.add("trained_range", trained_range, "Written by training: the lowest and highest normalised value");
  schema.add("targets", targets, "For path: a folder of masks, clean images or boxes, a COCO file, or a CSV of labels");
  schema.add("test_targets", test_targets, "The same for test_path");
  schema.add("noise", noise, "Without targets: the deviation of the noise to remove, in grey levels of 255")
      .at_least(0)
      .at_most(1e4);
  schema.add("downscale", downscale, "How many times smaller an input is than its target").at_least(1).at_most(64);
  schema.add("colors", colors, R"(The colour of each class in the masks, such as "#ff8000"; found if not given)");
  schema.add("target_channels", target_channels, "The channels of the clean images; found if not given").at_least(1);
  schema.add("memory", memory, "The gigabytes of decoded inputs and targets to keep; the rest is read again each time")
      .at_least(0);
  schema.add("sample_rate", sample_rate, "The files are recordings, which are mixed down and resampled to this, in Hz")
      .at_least(0)
      .at_most(768000);
  schema.add("side", side, R"("height" and "width" in model.input give about as many pixels as a square of this side)")
      .at_least(32)
      .at_most(8192);
  schema.add("split", split, "Whether samples are held out by what they are, or by where they stand in the data")
      .one_of({"identity", "position"});
  schema.add("trained_on", trained_on, "Written by training: the samples that the weights have seen");
  schema.add("white", white, "The number that is white in images of more than 8 bits; by their type if not given")
      .above(0);
  schema.add("units", units, "Written by training: which of 8-bit, 16-bit, fractions and counts the images are in");
  schema.add("resampling", resampling, "The quality with which recordings are resampled").one_of({"high", "low"});
  schema.add("excerpt", excerpt, "Which stretch of a long recording trains or tests").one_of({"typical", "loudest"});
  schema.add("unlabelled", unlabelled, "For boxes and points: what an image without an annotation is")
      .one_of({"background", "skip"});
  schema.add("groups", groups,
             R"(What stays on one side of the split: a column, "folder", or a pattern such as "{id}_*")");
  schema.add("stretches", stretches, "Fewer signals than this are each cut into as many, so that some can be held out")
      .at_least(0)
      .at_most(1000);
}

double memory_for_data(std::optional<double> gigabytes) {
  constexpr double kUsualBytes = 4e9;
  return gigabytes ? *gigabytes * 1e9 : std::min(kUsualBytes, static_cast<double>(host_memory_limit()) / 4);
}

DataOptions read_data_options(const Setting& config) {
  if (!config["data"]) fail("the configuration has no [data] table");
  auto options = read_options<DataOptions>(config["data"], "[data]");
  if (!options.seed) options.seed = static_cast<int64_t>(seed_of(config));
  if (options.shape.empty() && config["model"]) {
    Schema model;
    model.add("input", options.shape, "").at_least(1);
    model.read(config["model"], "[model]", {"layers", "more_inputs", "outputs", "output_names", "loss_weights"});
  }
  return options;
}

}  // namespace tarn
