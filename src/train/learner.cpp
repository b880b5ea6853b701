#include "tarn/learner.hpp"

#include <algorithm>

#include "config/files.hpp"
#include "config/typed_table.hpp"
#include "data/bad_items.hpp"
#include "data/images/pixels.hpp"
#include "data/media/sound.hpp"
#include "data/splits/held_out.hpp"
#include "predict/predictor_state.hpp"
#include "tarn/devices.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/method.hpp"
#include "train/report/report.hpp"

namespace tarn {
namespace {

void check_units(const Dataset& samples, const TrainedRange& range) {
  constexpr int64_t kLookedAt = 64;
  if (samples.size() == 0 || samples.example(0).input() != nullptr) return;  // images state their units
  RangeWatch watch(range);
  std::vector<float> values(to_size(samples.sample_shape().elements()));
  const int64_t looks = std::min(samples.size(), kLookedAt);
  for (int64_t look = 0; look < looks; ++look) {
    samples.read(spread_index(look, looks, samples.size()), values);
    watch.add(values, [] { return std::string(); });
  }
  watch.check_units("the samples");
}

/// With the `task` and `[loss]` that are `given`, or else those that the model has, or else as the samples suggest.
ModelInfo with_goal(ModelInfo info, const Setting& given, const Dataset& samples, const Shape& output) {
  const TaskType* earlier = configured_task(info.config);
  if (earlier != nullptr && !is_scored(*earlier)) earlier = nullptr;
  const TaskType* task = given["task"] ? configured_task(given) : earlier;
  Setting choice(Setting::Table{});
  // The loss that was kept is for the task that was kept.
  if (given["loss"] || earlier == nullptr || task == earlier)
    choice.set("loss", (given["loss"] ? given : info.config)["loss"]);
  if (task == nullptr && !choice["loss"] && samples.target_size() == output.elements())
    task = &task_taking(kind_of<Array>());
  if (task != nullptr) choice.set("task", encode(task->name));
  const LossOptions loss = read_loss(choice);
  info.config.set("task", encode((task != nullptr ? *task : task_taking(samples, output, loss)).name));
  info.config.set("loss", checked_table(loss));
  return info;
}

/// A model's configuration under `given`, without what describes its own files where others are named.
Setting test_config(const ModelInfo& info, const Setting& given) {
  Setting config = info.config;
  const Setting& named = given["data"];
  const auto* const stored = config["data"].get_if<Setting::Table>();
  Setting::Table data = stored != nullptr ? *stored : Setting::Table();
  std::erase_if(data, [&](const Setting::Entry& entry) {
    if (entry.key == "test_labels_path" || entry.key == "test_targets") return named["path"] || named["test_path"];
    return named["path"] &&
           (entry.key == "format" || entry.key == "test_path" || entry.key == "labels_path" || entry.key == "targets");
  });
  // A model that Tarn has not trained, such as an imported one, is tested on all that it is given.
  if (!config["data"]["split_of"] && !config["data"]["validation"]) data.push_back({"validation", encode(0.0)});
  Setting table(std::move(data), info.config["data"].place());
  table.set("mean", encode(info.normalization.mean));
  table.set("std", encode(info.normalization.std));
  if (!info.class_names.empty()) table.set("classes", encode(info.class_names));
  config.set("data", table);
  if (given) config.merge(given);
  if (given["loss"]) config.set("loss", given["loss"]);
  return config;
}

}  // namespace

Learner::Learner(LoadedModel model, Setting config)
    : model_(std::make_shared<LoadedModel>(std::move(model))), config_(std::move(config)) {
  if (model_->network == nullptr || !network().is_built()) fail("call build() before using the network");
  if (!info().config) model_->info.config = Setting(Setting::Table());  // or it would be saved as "raw"
  if (config_["task"]) model_->info.config.set("task", config_["task"]);
}

Learner::Learner(const std::filesystem::path& model_file, const Setting& config)
    : Learner(load_model(model_file, open_device(config), config), config) {}

const Predictor& Learner::predictor() { return predictor_ ? *predictor_ : predictor_.emplace(model_, config_); }

Array Learner::outputs(const Array& batch) {
  constexpr int64_t kValuesAtOnce = 1 << 21;
  Predictor::State& state = *predictor().state_;
  const Shape& own = network().sample_shape();
  if (batch.shape().rank() != own.rank() + 1 || batch.shape().elements() == 0)
    fail("expected a batch of samples such as {}, got {}", own.str(), batch.shape().str());
  const Shape sample = batch.shape().sample();
  const int64_t count = batch.shape().batch();
  const int64_t rows = ceil_div(count, ceil_div(batch.shape().elements(), kValuesAtOnce));
  const auto samples = make_dataset(batch, Array({count}, DType::Int64));
  check_units(*samples, state.range);
  const Normalizer normalizer(info().normalization, sample == own ? state.shape : sample);
  Array all(state.as_written.prepare(sample.batched(rows)).front().shape().with(0, count), DType::Float32);
  std::vector<float> values(to_size(rows * sample.elements()));
  for (int64_t first = 0; first < count; first += rows) {
    for (int64_t row = 0; row < std::min(rows, count - first); ++row) {
      const auto part = std::span(values).subspan(to_size(row * sample.elements()), to_size(sample.elements()));
      samples->read(first + row, part);
      normalizer.apply(part);
    }
    const Array results = state.as_written.run(sample.batched(rows), values).front().read(DType::Float32);
    for (int64_t row = 0; row < std::min(rows, count - first); ++row) all.set_row(first + row, results.row(row));
  }
  return all;
}

std::shared_ptr<const Dataset> Learner::dataset_of(std::span<const LabelledSample> samples) {
  if (samples.empty()) fail("there are no samples");
  const Predictor::State& state = *predictor().state_;
  const Preprocessing& options = state.options;
  std::vector<Example> examples;
  Array inputs(state.shape.batched(state.takes_whole_images() ? 0 : std::ssize(samples)), DType::Float32);
  Array targets;
  for (size_t index = 0; index < samples.size(); ++index) {
    with_place(fmt::format("sample {}", index), [&] {
      const auto& [input, label] = samples[index];
      Example example;
      if (label) example.set("target", label);
      if (state.takes_whole_images()) {
        example.set("input", in_model_units(image_of_input(input, options), "its input", options));
        if (label.get_if<Image>() != nullptr && state.job.classes.count == 0)
          example.set("target", in_model_units(label.as<Image>(), "its target", options));
        examples.push_back(state.job.conformed(example, filter_of(options)));
        return;
      }
      if (!label) state.job.conformed(example);  // says what the task takes
      const Array numbers = label.kind().numbers(label);
      if (index == 0) targets = Array(numbers.shape().batched(std::ssize(samples)), numbers.dtype());
      targets.set_row(static_cast<int64_t>(index), numbers);
      inputs.set_row(static_cast<int64_t>(index), {state.shape, excerpt_of(values_of_input(input, options), options)});
    });
  }
  return examples.empty() ? make_dataset(std::move(inputs), targets)
                          : make_dataset(std::move(examples), state.shape, state.job.spec.type.sizing);
}

const std::vector<EpochMetrics>& Learner::fit(std::shared_ptr<const Dataset> samples, const Setting& config,
                                              const FitOptions& options, std::shared_ptr<const Dataset> held_out) {
  if (samples == nullptr) fail("there is no training set");
  ModelInfo next = with_goal(info(), config, *samples, network().output_shape().sample());
  double validation = 0;
  Schema schema;
  schema.add("validation", validation, "").at_least(0).below(1);
  schema.add("mean", next.normalization.mean, "");
  schema.add("std", next.normalization.std, "").above(0);
  schema.read(config["data"], "[data]");
  if (!config["data"]["mean"]) check_units(*samples, predictor().state_->range);
  if (validation > 0 && held_out != nullptr)
    fail("[data]: validation holds out a share, but there is a validation set");

  Data data{std::move(samples), std::move(held_out), next.normalization, next.class_names, next.config["data"]};
  data.task = configured_task(next.config)->name;
  if (validation > 0) {
    const SplitData parts = split_dataset(data.train, {.validation = validation,
                                                       .seed = static_cast<int64_t>(options.seed),
                                                       .classes = std::ssize(next.class_names)});
    std::tie(data.train, data.test) = std::pair(parts.train, parts.held_out);
  }
  TensorFile before = weights_of(network());
  std::vector<std::pair<Parameter*, bool>> frozen;
  for (const auto& [name, parameter] : network().parameters()) frozen.emplace_back(parameter, parameter->frozen);
  predictor_.reset();
  std::swap(next, model_->info);
  const auto thaw = [&](const void* /*self*/) {
    for (const auto& [parameter, was] : frozen) parameter->frozen = was;
  };
  const std::unique_ptr<const void, decltype(thaw)> thaws_at_the_end(this, thaw);
  try {
    Trainer trainer(network(), network().device(), read_optimizer(config), read_loss(info().config));
    FitOptions own = options;
    if (!own.predict) own.predict = info().config["predict"];
    if (own.predict) model_->info.config.set("predict", kept_predict(own));
    keep_results(trainer.fit(data, own), own);
    return history_;
  } catch (const Interrupted&) {
    throw;
  } catch (...) {
    model_->info = std::move(next);
    load_weights(network(), std::move(before), "the weights before training");
    throw;
  }
}

void Learner::keep_results(std::vector<EpochMetrics> history, const FitOptions& options) {
  history_ = std::move(history);
  scores_ = history_.at(to_size(kept_epoch(history_, options) - 1)).test;
  if (scores_ && scores_->calibration) model_->info.calibration = scores_->calibration;
}

Evaluation Learner::evaluate(const Setting& config, std::vector<std::string>* notes,
                             const std::filesystem::path& report) {
  const std::filesystem::path page = report.empty() ? report : page_path(report, "report.html");
  Setting given = config_;
  if (config) given.merge(config);
  Setting all = test_config(info(), given);
  if (!all["model"])
    all.set("model", Setting(Setting::Table{{"input", encode(std::vector(network().sample_shape().begin(),
                                                                         network().sample_shape().end()))}}));
  const Data data = load_test_data(all);
  if (notes != nullptr) notes->insert(notes->end(), data.notes.begin(), data.notes.end());
  const ModelInfo tested{.config = all, .calibration = info().calibration};
  Evaluation scores = tarn::evaluate(network(), data, read_loss(all), tested);
  const int64_t classes = scores.confusion.classes;
  if (!all["data"]["classes"] && !data.class_names.empty() && std::ssize(data.class_names) < classes) {
    fail(
        "the data has {0} of the model's {1} classes, and the model does not name them. List all {1} in data.classes, "
        "in the order of its outputs.",
        data.class_names.size(), classes);
  }
  if (!page.empty()) write_test_report(page, Job(network(), read_loss(all), data, *data.test, tested), data, scores);
  return scores;
}

Evaluation Learner::evaluate(std::shared_ptr<const Dataset> samples) {
  if (samples == nullptr) fail("there is no test set");
  const Predictor::State& state = *predictor().state_;
  check_units(*samples, state.range);
  const OutputSpec& spec = state.job.spec;
  const Data data{.test = std::move(samples),
                  .normalization = state.job.normalization,
                  .class_names = spec.class_names,
                  .task = spec.type.name};
  return tarn::evaluate(network(), data, spec.loss,
                        {.config = test_config(info(), config_), .calibration = spec.calibration});
}

void Learner::export_onnx(const std::filesystem::path& path, const OnnxExportOptions& options) const {
  check_may_write(path, FileKind::Onnx, {}, info().config);
  tarn::export_onnx(network(), info(), path, options);
}

void Learner::export_decoded_onnx(const std::filesystem::path& path) {
  check_may_write(path, FileKind::Onnx, {}, info().config);
  write_atomically(path, {predictor().state_->to_decoded_onnx()});
}

}  // namespace tarn
