#include "config/files.hpp"
#include "formats/data_record.hpp"
#include "formats/onnx/translation.hpp"
#include "formats/onnx/writer.hpp"
#include "system/paths.hpp"
#include "tarn/onnx.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

onnx::Model read_model(const fs::path& path, InputFile& file) {
  if (file.size > onnx::kMaxFileBytes) fail("an ONNX file is limited to 2 GiB");
  std::vector<std::byte> bytes(file.size);
  if (!file.stream.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes))) fail("cannot read");
  return onnx::parse(bytes, path.has_parent_path() ? path.parent_path() : ".");
}

/// What further training needs, to read its samples and classes as the model has learnt them.
std::string data_and_loss_tables(const ModelInfo& info) {
  std::string text = "\n[data]\n";
  for (const auto& [key, value] : preprocessing_table(info)) text += fmt::format("{} = {}\n", key, value.str());
  for (const char* key : {"resize", "crop_fraction", "interpolation", "alpha", "pixels", "columns", "regression"}) {
    if (const Setting& value = info.config["data"][key]) text += fmt::format("{} = {}\n", key, value.str());
  }
  if (const auto* loss = info.config["loss"].get_if<Setting::Table>()) {
    text += "\n[loss]\n";
    for (const auto& [key, value] : *loss) {
      // Zero is the default, and a key of one loss would keep a later file from choosing another.
      if (value.str() != "0.0") text += fmt::format("{} = {}\n", key, value.str());
    }
  }
  return text;
}

}  // namespace

ImportedModel onnx::import_model(Model model, const Device& device, const OnnxImportOptions& options) {
  const auto metadata = read_metadata(model);
  std::vector<Ints> samples = metadata ? metadata->samples : std::vector<Ints>();
  if (!options.input.empty()) samples.assign(1, options.input);
  Translation translation(model, samples);
  ImportedModel result;
  result.sources = model.weight_files;
  if (metadata) result.info = metadata->info;
  Normalization& normalization = result.info.normalization;
  if (metadata && metadata->normalizes) {
    const Shape& sample = translation.layers.front().shape;
    if (normalization.mean.size() > 1 || normalization.std.size() > 1) translation.spend(2 * sample[0]);
    // If another tool has changed these nodes they become a layer, and the data must not be normalised twice.
    if (!translation.skip_prefix(normalization_nodes(model.inputs.front().name, sample, normalization))) {
      normalization = {};
    }
  }
  ModelDefinition definition = translation.run();
  result.toml = std::move(definition.toml);
  result.notes = std::move(translation.notes);
  if (metadata) result.toml += data_and_loss_tables(result.info);
  const Setting config = parse_config(result.toml, "model.toml");
  result.info.config.set("model", config["model"]);
  result.network = std::make_unique<Network>(config);
  result.network->build(result.network->sample_shape().batched(1), device);
  load_weights(*result.network, std::move(definition.weights), "the initializers");
  return result;
}

ImportedModel import_onnx(const fs::path& path, const Device& device, const OnnxImportOptions& options) {
  InputFile file = open_input(path);
  try {
    ImportedModel model = onnx::import_model(read_model(path, file), device, options);
    model.sources.push_back(path);
    return model;
  } catch (const Error& error) {
    fail("{}: {}", path_text(path), error.what());
  }
}

ImportedModel from_onnx(std::span<const std::byte> bytes, const Device& device, const OnnxImportOptions& options) {
  try {
    return onnx::import_model(onnx::parse(bytes), device, options);
  } catch (const Error& error) {
    fail("ONNX data: {}", error.what());
  }
}

void save_imported(const ImportedModel& model, const fs::path& folder, bool overwrite) {
  const fs::path config = folder / "model.toml";
  const fs::path weights = folder / "model.safetensors";
  std::error_code problem;
  if (fs::exists(folder / "checkpoint.safetensors", problem)) {
    fail("{}: holds a training run, whose model an import must not replace. Choose another folder.", path_text(folder));
  }
  for (const fs::path& path : {config, weights}) {
    for (const fs::path& source : model.sources) {
      if (fs::equivalent(source, path, problem))
        fail("{}: is an input of this import. Choose another folder.", path_text(path));
    }
    if (!overwrite && fs::exists(fs::symlink_status(path, problem))) {
      fail("{} exists. Choose another folder, or replace it with --overwrite.", path_text(path));
    }
  }
  fs::create_directories(folder, problem);
  if (problem) fail("{}: cannot create the folder: {}", path_text(folder), problem.message());
  const DraftFile file(config, {std::as_bytes(std::span(model.toml))});
  save_model(*model.network, model.info, weights);
  file.commit();
}

}  // namespace tarn
