// From a `[data]` table to data sets.

#include "data/idx.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

DataOptions read_data_options(const Setting& config) {
  if (!config["data"]) fail("the configuration has no [data] table");
  return read_options<DataOptions>(config["data"], "[data]");
}

Data load(const DataOptions& options) {
  Data data{read_idx_split(options.path, Split::Train), read_idx_split(options.path, Split::Test)};
  if (options.mean.empty() || options.std.empty()) data.normalization = measure_normalization(*data.train);
  if (!options.mean.empty()) data.normalization.mean = options.mean;
  if (!options.std.empty()) data.normalization.std = options.std;
  data.class_names = options.classes;
  return data;
}

}  // namespace

void DataOptions::declare(Schema& schema) {
  schema.add("format", format, "The kind of files").one_of({"idx"});
  schema.add("path", path, "The folder that holds them").required();
  schema.add("mean", mean, "Subtracted from the values: one number or one per channel; measured if not given");
  schema.add("std", std, "Divides them after that; measured if not given").above(0);
  schema.add("classes", classes, "The names of the classes");
}

Data load_idx(const std::filesystem::path& folder) { return load({.path = folder}); }

Data load_data(const Setting& config) { return load(read_data_options(config)); }

std::shared_ptr<const Dataset> load_test_set(const Setting& config) {
  const DataOptions options = read_data_options(config);
  auto test = read_idx_split(options.path, Split::Test);
  if (test == nullptr)
    fail("{}: the test files t10k-images-idx3-ubyte and its labels are missing", options.path.string());
  return test;
}

}  // namespace tarn
