#include "formats/onnx/writer.hpp"

#include <algorithm>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::onnx {

std::string Writer::add(const std::string& op, std::vector<std::string> inputs, Attributes attributes) {
  std::string name = fmt::format("{}/{}_{}", layer_, op, nodes_.size());
  nodes_.push_back({op, name, std::move(inputs), {name}, std::move(attributes), {}});
  return name;
}

std::string Writer::along(int axis, int rank, const std::vector<float>& values) {
  Ints sizes(to_size(rank - axis), 1);
  sizes.front() = std::ssize(values);
  return constant(Array(Shape(sizes), values));
}

Attributes window_attributes(const Window& window) {
  const auto each = [&](int64_t WindowAxis::*member) {
    Ints values;
    for (const WindowAxis& axis : axes_of(window)) values.push_back(axis.*member);
    return values;
  };
  Ints pads = each(&WindowAxis::before);
  for (const int64_t after : each(&WindowAxis::after)) pads.push_back(after);
  Attributes attributes{
      {"kernel_shape", each(&WindowAxis::kernel)}, {"strides", each(&WindowAxis::stride)}, {"pads", pads}};
  if (std::ranges::max(each(&WindowAxis::dilation)) > 1) attributes["dilations"] = each(&WindowAxis::dilation);
  return attributes;
}

std::vector<Node> normalization_nodes(const std::string& input, const Shape& sample, const Normalization& by) {
  Writer writer("tarn/normalize");
  const auto per_channel = [&](const std::vector<double>& values) {
    // A model on flattened samples has several features for each channel of the data.
    if (values.empty() || to_size(sample[0]) % values.size() != 0) {
      fail("a mean or deviation of {} entries does not fit the input {}", values.size(), sample.str());
    }
    const size_t repeats = values.size() == 1 ? 1 : to_size(sample[0]) / values.size();
    std::vector<float> spread;
    for (const double value : values) spread.insert(spread.end(), repeats, static_cast<float>(value));
    return writer.along(0, sample.rank(), spread);
  };
  const std::string centred = writer.add("Sub", {input, per_channel(by.mean)});
  writer.add("Div", {centred, per_channel(by.std)});
  return std::move(writer.nodes());
}

// A TOML list of numbers or strings, as Setting writes it, is JSON too.
void write_metadata(const Metadata& metadata, Model& model) {
  const ModelInfo& info = metadata.info;
  model.metadata["tarn.input"] = metadata.normalizes ? "raw" : "normalized";
  model.metadata["tarn.mean"] = encode(info.normalization.mean).str();
  model.metadata["tarn.std"] = encode(info.normalization.std).str();
  if (!info.class_names.empty()) {
    Setting::List names;
    for (const std::string& name : info.class_names) names.emplace_back(name);
    model.metadata["tarn.classes"] = Setting(std::move(names)).str();
  }
  for (const std::string table : {"data", "loss"}) {
    const auto* entries = info.config[table].get_if<Setting::Table>();
    if (entries == nullptr) continue;
    Setting::Table rest = *entries;
    // The first three have keys of their own. Where the data lay is no business of those who receive the model.
    for (const char* key : {"mean", "std", "classes", "path", "test_path", "labels", "test_labels", "cache"}) {
      std::erase_if(rest, [&](const auto& entry) { return entry.key == key; });
    }
    if (!rest.empty()) model.metadata["tarn." + table] = Setting(std::move(rest)).str();
  }
}

std::optional<Metadata> read_metadata(const Model& model) {
  const auto input = model.metadata.find("tarn.input");
  if (input == model.metadata.end()) return std::nullopt;
  const auto entry = [&](const std::string& key) {
    const auto text = model.metadata.find("tarn." + key);
    return text == model.metadata.end() ? Setting() : parse_config("value = " + text->second, text->first)["value"];
  };
  Metadata metadata{.info = {}, .normalizes = input->second == "raw"};
  ModelInfo& info = metadata.info;
  Schema schema;
  schema.add("mean", info.normalization.mean, "").required();
  schema.add("std", info.normalization.std, "").required().above(0);
  schema.add("classes", info.class_names, "");
  schema.read(Setting(Setting::Table{{"mean", entry("mean")}, {"std", entry("std")}, {"classes", entry("classes")}}),
              "the metadata");
  if (info.normalization.mean.empty() || info.normalization.std.empty()) fail("the metadata's mean or std is empty");
  for (const std::string table : {"data", "loss"}) {
    const Setting value = entry(table);
    if (!value) continue;
    // It goes into the model file as text, which must read back the same.
    const bool is_table = value.get_if<Setting::Table>() != nullptr;
    if (!is_table || parse_config("value = " + value.str(), "tarn." + table)["value"].str() != value.str()) {
      value.fail("must be a table with plain keys");
    }
    info.config.set(table, value);
  }
  return metadata;
}

}  // namespace tarn::onnx
