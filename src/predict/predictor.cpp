#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "data/bad_items.hpp"
#include "data/csv/signals.hpp"
#include "data/media/sound.hpp"
#include "formats/data_record.hpp"
#include "predict/predictor_state.hpp"
#include "system/paths.hpp"
#include "tarn/devices.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr size_t kMaxBatch = 32;
constexpr size_t kMaxBatchValues = 1 << 21;

/// An imported model names no task and no loss, so its last layer has to tell.
Job job_of(LoadedModel& model, const Setting& given, const Preprocessing& options) {
  Network& network = *model.network;
  Setting config = model.info.config;
  if (given["task"]) config.set("task", given["task"]);
  LossOptions loss = !config["loss"] && network.final_type() == "sigmoid" ? BceWithLogits{} : read_loss(config);
  const TaskType* task = configured_task(config);
  if (task == nullptr) {
    const Shape output = network.output_shape();
    const bool takes_classes = activation_of(loss) == Activation::Softmax;
    const bool classes =
        options.regression != true && output.positions() == 1 && !(takes_classes && output.channels() == 1);
    task = &task_taking(classes ? kind_of<Label>() : kind_of<Array>());
    if (!classes && takes_classes) loss = Mse{};
  }
  config.set("data", Setting(Setting::Table{{"colors", encode(options.colors)},
                                            {"label_numbers", encode(options.label_numbers)}}));
  if (given["predict"]) config.merge(Setting(Setting::Table{{"predict", given["predict"]}}));
  return {network, *task, loss, {{options.mean, options.std}, options.classes, config, {}, model.info.calibration}};
}

Preprocessing options_for(const LoadedModel& model, const Setting& given) {
  if (model.network == nullptr || !model.network->is_built()) fail("call build() before predicting");
  const ModelInfo& info = model.info;
  const Shape& input = model.network->sample_shape();
  Setting data = without_private_keys(info.config["data"]);
  if (!data["shape"]) data.set("shape", encode(std::vector(input.begin(), input.end())));
  data.set("mean", encode(info.normalization.mean));
  data.set("std", encode(info.normalization.std));
  if (!info.class_names.empty()) data.set("classes", encode(info.class_names));
  data.set("skip_bad", encode(false));  // each of these files was asked for
  if (given["data"]) data.merge(given["data"]);
  Setting config = info.config;
  config.set("data", data);
  Preprocessing options(read_data_options(config));
  if (Shape(options.shape).elements() != input.elements())
    fail("data.shape is {}, but the model's input is {}", Shape(options.shape).str(), input.str());
  return options;
}

void set_result(Example result, Prediction& prediction) {
  for (const auto& [name, value] : result.values) {
    if (const auto* numbers = value.get_if<Array>()) prediction.values = numbers->to_vector();
    if (const auto* one = value.get_if<Label>())
      std::tie(prediction.label, prediction.values) = std::pair(one->index, one->scores);
    if (const auto* some = value.get_if<Labels>())
      std::tie(prediction.labels, prediction.values) = std::pair(some->present(), some->scores);
    if (const auto* boxes = value.get_if<Boxes>()) prediction.boxes = *boxes;
    if (const Image* image = value.kind().pixels(value)) prediction.image = *image;
  }
  prediction.result = std::move(result);
}

}  // namespace

void PredictOptions::declare(Schema& schema) {
  schema.add("tile", tile, "The longest side of a tile; 0 leaves it to memory and the model's receptive field")
      .at_least(0)
      .at_most(1e9);
  schema.add("min_score", min_score, "The least score of a box, a label, a defect or an object's pixel")
      .at_least(0)
      .at_most(1);
  schema.add("flip", flip, "Average the outputs for each tile and for its mirror image");
}

std::string Prediction::place() const {
  if (line) return fmt::format("{}:{}", path_text(file), *line);
  return index ? fmt::format("{}[{}]", path_text(file), *index) : path_text(file);
}

Predictor::State::State(std::shared_ptr<LoadedModel> loaded, const Setting& config)
    : model(std::move(loaded)),
      options(options_for(*model, config)),
      shape(options.shape),
      job(job_of(*model, config, options)),
      range(options),
      inference(job, shape, filter_of(options)),
      as_written(job.network.device(),
                 [this](const Tensor& input) { return Tensors{job.network.forward(input, Mode::Inference)}; }) {}

void Predictor::State::predict_image(const AnyValue& given, RangeWatch& watch, Prediction& prediction) {
  const auto& stored = given.as<Image>();
  const std::string place = prediction.file.empty() ? "the image" : path_text(prediction.file);
  UnitSurvey(stored, place, options).check_fits(options);
  const AnyValue image = options.white ? scaled_by_white(stored, options) : given;
  prediction.out_of_range =
      watch.add(sample_of(middle_of(image.as<Image>(), spatial_size(shape))), [&] { return prediction.place(); });
  Example result = with_place(place, [&] { return inference.predict(image); });
  for (auto& [name, value] : result.values) value.kind().finish(value, stored.type, options, job.classes);
  if (result["timeline"].get_if<Timeline>() != nullptr && csv::is_signal_table(prediction.file, options))
    csv::add_times(prediction.file, options, result.edit<Timeline>("timeline"));
  set_result(std::move(result), prediction);
}

void Predictor::State::predict_samples(std::span<const float> samples, std::span<Prediction> predictions) {
  if (predictions.empty()) return;
  if (std::ssize(samples) > std::ssize(predictions) * shape.elements()) return predict_windows(samples, predictions[0]);
  for (auto prediction = predictions.begin(); NamedArrays & outputs : inference.outputs(samples)) {
    set_result(inference.decode(outputs, spatial_size(job.spec.input)), *prediction);
    (prediction++)->outputs = std::move(outputs);
  }
}

// Each window of a long recording counts by its energy, so silence does not. A tag counts wherever it is.
void Predictor::State::predict_windows(std::span<const float> windows, Prediction& prediction) {
  const bool are_tags = job.spec.activation == Activation::Sigmoid && job.classes.count == job.spec.output[0];
  const size_t size = to_size(shape.elements());
  constexpr double kSilence = 1e-3;
  const double least_energy =
      kSilence * energy_of(windows) * static_cast<double>(size) / static_cast<double>(windows.size());
  const Timeline spans = prediction.result.get<Timeline>("timeline");
  Timeline timeline;
  NamedArrays pooled;
  for (double total = 0; const Timeline::Stretch& span : spans.stretches) {
    const double energy = energy_of(windows.first(size));
    const auto share = static_cast<float>(energy / (total += energy));
    const std::vector<NamedArrays> outputs = inference.outputs(windows.first(size));
    windows = windows.subspan(size);
    Prediction own;
    if (energy > least_energy) set_result(inference.decode(outputs.front(), spatial_size(job.spec.input)), own);
    for (const int64_t label : own.label ? std::vector{*own.label} : own.labels.value_or(std::vector<int64_t>()))
      timeline.add(label, span.start, span.end);
    for (const auto& [name, output] : outputs.front()) {
      const std::span<float> all = pooled.try_emplace(name, output).first->second.values<float>();
      std::ranges::transform(all, output.values<float>(), all.begin(), [&](float so_far, float next) {
        return are_tags ? std::max(so_far, next) : std::lerp(so_far, next, share);
      });
    }
  }
  set_result(inference.decode(pooled, spatial_size(job.spec.input)), prediction);
  if (job.classes.count > 0) prediction.result.set("timeline", std::move(timeline));
}

Predictor::Predictor(const std::filesystem::path& model_file, const Setting& config)
    : Predictor(std::make_shared<LoadedModel>(load_model(model_file, open_device(config), config)), config) {}
Predictor::Predictor(std::shared_ptr<LoadedModel> model, const Setting& config)
    : state_(std::make_unique<State>(std::move(model), config)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Prediction Predictor::predict_one(const SampleInput& input) const {
  Prediction prediction;
  RangeWatch watch(state_->range);
  if (state_->takes_whole_images()) {
    state_->predict_image(image_of_input(input, state_->options), watch, prediction);
  } else {
    const std::vector<float> sample = values_of_input(input, state_->options, &prediction.result);
    prediction.out_of_range = watch.add(sample, [] { return std::string(); });
    state_->predict_samples(sample, {&prediction, 1});
  }
  if (std::holds_alternative<std::vector<float>>(input) || std::holds_alternative<Sound>(input))
    watch.check_units("the sample");
  return prediction;
}

std::vector<Prediction> Predictor::predict(const std::filesystem::path& path, std::vector<std::string>* notes) const {
  std::vector<Prediction> predictions;
  predict_each(
      path, [&](Prediction prediction) { predictions.push_back(std::move(prediction)); }, notes);
  return predictions;
}

// A value that is an image goes before one that is drawn on the input.
void Predictor::State::write_into(PredictionFolder& folder, size_t position, const ImageFile& file, const Image& input,
                                  Prediction& prediction) const {
  const auto& values = prediction.result.values;
  const auto is_image = [](const auto& entry) { return entry.second.kind().traits.is_image; };
  const auto own = std::find_if(values.rbegin(), values.rend(), is_image);
  if (own == values.rend()) prediction.image = {};
  TextRows table;
  for (const auto& [name, value] : values) {
    if (prediction.image.pixels.empty())
      prediction.image = value.kind().drawn(value, scaled_by_white(input, options), job.classes);
    if (table.empty()) table = value.kind().tabulated(value, job.classes);
  }
  if (prediction.image.pixels.empty())
    fail(R"(the task "{}" predicts nothing to draw. Leave out --out.)", job.spec.type.name);
  if (!table.empty()) folder.add_rows(position, table);
  const bool is_mask = own != values.rend() && own->second.kind().traits.has_classes;
  prediction.written = folder.write(position, file, prediction.image, shape.rank() - 1, is_mask);
}

void Predictor::State::predict_files(const std::vector<std::filesystem::path>& files, PredictionFolder* folder,
                                     const std::function<void(Prediction)>& take, std::vector<std::string>& notes) {
  BadItems bad(options.skip_bad);
  RangeWatch watch(range);
  for (size_t i = 0; i < files.size(); ++i) {
    ImageFile file;
    try {
      file = read_image_file(files[i], options, shape[0]);
      if (job.spec.type.sizing == Sizing::Letterbox && file.image.planes > 1)
        fail("{}: has several pages, but the task needs one picture", path_text(files[i]));
    } catch (const Error& error) {
      bad.add(error.what());
      continue;
    }
    Prediction prediction{.file = files[i]};
    const AnyValue image = std::move(file.image);
    predict_image(image, watch, prediction);
    if (folder != nullptr) write_into(*folder, i, file, image.as<Image>(), prediction);
    if (take) take(std::move(prediction));
  }
  std::ranges::move(bad.notes(), std::back_inserter(notes));
  watch.report(notes);
}

void Predictor::predict_each(const std::filesystem::path& path, const std::function<void(Prediction)>& take,
                             std::vector<std::string>* notes) const {
  std::vector<std::string> unwanted;
  std::vector<std::string>& lines = notes != nullptr ? *notes : unwanted;
  if (state_->takes_whole_images())
    return state_->predict_files(list_image_files(path, state_->options), nullptr, take, lines);
  std::vector<Prediction> waiting;
  std::vector<float> batch;
  RangeWatch watch(state_->range);
  const auto run = [&] {
    if (!waiting.empty() && waiting.front().index) watch.check_units(path_text(path));
    state_->predict_samples(batch, waiting);
    for (Prediction& prediction : std::exchange(waiting, {})) take(std::move(prediction));
    batch.clear();
  };
  read_inputs(path, state_->options, lines, [&](std::span<const float> sample, Prediction origin) {
    origin.out_of_range = watch.add(sample, [&] { return origin.place(); });
    const bool has_windows = std::ssize(sample) > sample_shape().elements();
    if (has_windows) run();
    batch.insert(batch.end(), sample.begin(), sample.end());
    waiting.push_back(std::move(origin));
    const size_t count = waiting.size();
    if (has_windows || count == kMaxBatch || (std::has_single_bit(count) && batch.size() > kMaxBatchValues / 2)) run();
  });
  run();
  watch.report(lines);
}

void Predictor::predict_into(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                             const std::function<void(Prediction)>& take, std::vector<std::string>* notes) const {
  if (!state_->takes_whole_images())
    fail(R"(the task "{}" has no images to write. Leave out --out, or set the task.)", task().name);
  if (out.empty()) fail("predict_into needs a folder");
  PredictionFolder folder(paths, out, state_->options);
  std::vector<std::string> unwanted;
  try {
    state_->predict_files(folder.inputs(), &folder, take, notes != nullptr ? *notes : unwanted);
  } catch (...) {
    folder.write_table();  // so that it agrees with the pictures so far
    throw;
  }
  folder.write_table();
}

std::string Predictor::json(const Prediction& prediction) const {
  PredictionJson json{{"file", path_text(prediction.file)}};
  if (!prediction.written.empty()) json["out"] = path_text(prediction.written);
  if (prediction.index) json["index"] = *prediction.index;
  if (prediction.line) json["line"] = *prediction.line;
  for (const auto& [name, value] : prediction.result.values)
    value.kind().describe(name, value, state_->job.classes, json);
  for (const auto& [name, output] : prediction.outputs) {
    if (prediction.outputs.size() > 1) json["outputs"][name] = output.to_vector();
  }
  // On one line, but with spaces after the commas and colons.
  std::string text = json.dump(0, ' ', false, nlohmann::json::error_handler_t::replace);
  for (size_t at = 0; (at = text.find(",\n", at)) != std::string::npos;) text[++at] = ' ';
  std::erase(text, '\n');
  return text;
}

std::vector<std::string> Predictor::columns(const Prediction& prediction) const {
  if (!prediction.written.empty()) return {path_text(prediction.written)};
  std::vector<std::string> columns;
  if (prediction.outputs.size() > 1 && !is_scored(task())) {
    for (const auto& [name, output] : prediction.outputs) {
      columns.push_back(name);
      kind_of<Array>().describe(output, {}, columns);
    }
    return columns;
  }
  for (const auto& [name, value] : prediction.result.values) value.kind().describe(value, state_->job.classes, columns);
  return columns;
}

const TaskType& Predictor::task() const { return state_->job.spec.type; }
const Shape& Predictor::sample_shape() const { return state_->shape; }
int64_t Predictor::sample_rate() const { return state_->options.sample_rate; }
std::optional<double> Predictor::uint16_unit() const {
  return tarn::uint16_unit(state_->options, state_->takes_whole_images());
}
int64_t Predictor::classes() const { return state_->job.classes.count; }
std::string Predictor::class_name(int64_t label) const { return state_->job.classes.name(label); }
bool Predictor::gives_probabilities() const { return state_->job.spec.gives_probabilities; }

}  // namespace tarn
