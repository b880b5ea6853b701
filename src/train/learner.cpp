#include "tarn/learner.hpp"

#include <algorithm>

#include "config/typed_table.hpp"
#include "data/images/pixels.hpp"
#include "data/media/sound.hpp"
#include "data/normalization.hpp"
#include "data/splits/held_out.hpp"
#include "data/units.hpp"
#include "tasks/catalog.hpp"
#include "tasks/inputs.hpp"
#include "tasks/pass.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

void for_each_sample(std::span<const LabelledSample> samples, const std::function<void(const LabelledSample&)>& visit) {
  for (size_t index = 0; index < samples.size(); ++index) {
    try {
      visit(samples[index]);
    } catch (const Error& error) {
      fail("sample {}: {}", index, error.what());
    }
  }
}

std::shared_ptr<const Dataset> whole_images(std::span<const LabelledSample> samples, const Predictor& predictor) {
  const Task& task = predictor.task();
  std::vector<ImagePair> pairs;
  for_each_sample(samples, [&](const LabelledSample& sample) {
    if (sample.label || !sample.numbers.empty() || sample.image.has_value() == task.has_boxes() ||
        (task.has_cells() && !sample.boxes.empty()))
      fail(R"(the task "{}" takes {} as its only target)", task.name(), task.has_boxes() ? "boxes" : "an image");
    const DataOptions& options = predictor.data_options();
    ImagePair& pair = pairs.emplace_back(ImagePair{.boxes = sample.boxes});
    pair.input = std::make_shared<Image>(in_model_units(image_of_input(sample.input, options), "its input", options));
    if (!sample.image) return;
    pair.target = std::make_shared<Image>(
        predictor.classes() > 0 ? *sample.image : in_model_units(*sample.image, "its target", options));
  });
  return make_dataset(std::move(pairs), predictor.sample_shape());
}

std::shared_ptr<const Dataset> fitted_samples(std::span<const LabelledSample> samples, const Predictor& predictor) {
  const size_t width = samples.front().numbers.size();
  Array inputs(predictor.sample_shape().batched(std::ssize(samples)), DType::Float32);
  float* next = inputs.values<float>().data();
  std::vector<int64_t> labels;
  std::vector<float> numbers;
  for_each_sample(samples, [&](const LabelledSample& sample) {
    if (sample.image || !sample.boxes.empty() || sample.label.has_value() == !sample.numbers.empty())
      fail(R"(the task "{}" takes a label or numbers as its only target)", predictor.task().name());
    if (sample.numbers.size() != width) fail("has {} numbers, and the first {}", sample.numbers.size(), width);
    const std::vector<float> windows = values_of_input(sample.input, predictor.data_options());
    next = std::ranges::copy(excerpt_of(windows, predictor.data_options()), next).out;
    labels.push_back(sample.label.value_or(0));
    numbers.insert(numbers.end(), sample.numbers.begin(), sample.numbers.end());
  });
  const int64_t count = std::ssize(samples);
  return make_dataset(std::move(inputs),
                      width > 0 ? Array({count, static_cast<int64_t>(width)}, numbers) : Array({count}, labels));
}

void check_units(const Dataset& samples, const DataOptions& model) {
  constexpr int64_t kLookedAt = 64;
  if (samples.pair(0).input != nullptr) return;  // images state their units
  const TrainedRange range(model);
  RangeWatch watch(range);
  std::vector<float> values(to_size(samples.sample_shape().elements()));
  const int64_t looks = std::min(samples.size(), kLookedAt);
  for (int64_t look = 0; look < looks; ++look) {
    samples.read(spread_index(look, looks, samples.size()), values);
    watch.add(values, [] { return std::string(); });
  }
  watch.check_units("the samples");
}

struct Goal {
  const Task* task;
  LossOptions loss;
};

/// As `given`, or else as the model has `kept` them, or else as the samples suggest.
Goal goal_of(const Setting& given, const Setting& kept, const Dataset& samples, const Shape& output) {
  const Task* earlier = configured_task(kept);
  if (earlier != nullptr && earlier->name() == kRawTask) earlier = nullptr;
  const Task* task = given["task"] ? configured_task(given) : earlier;
  Setting choice(Setting::Table{});
  // The loss that was kept is for the task that was kept.
  if (given["loss"] || earlier == nullptr || task == earlier)
    choice.set("loss", (given["loss"] ? given : kept)["loss"]);
  if (task == nullptr && !choice["loss"] && samples.target_size() == output.sample().elements())
    task = &find_task("regress");
  if (task != nullptr) choice.set("task", encode(task->name()));
  const LossOptions loss = read_loss(choice);
  return {task != nullptr ? task : &task_for({}, samples, output, loss), loss};
}

}  // namespace

Learner::Learner(LoadedModel model, Setting config)
    : model_(std::make_shared<LoadedModel>(std::move(model))), config_(std::move(config)) {
  if (!model_->info.config) model_->info.config = Setting(Setting::Table());  // or it would be saved as "raw"
  if (config_["task"]) model_->info.config.set("task", config_["task"]);
  predictor();
}

const Predictor& Learner::predictor() { return predictor_ ? *predictor_ : predictor_.emplace(model_, config_); }

Array Learner::outputs(const Array& batch) {
  constexpr int64_t kValuesAtOnce = 1 << 21;
  Network& network = *model_->network;
  const Shape& own = network.sample_shape();
  if (batch.shape().rank() != own.rank() + 1 || batch.shape().elements() == 0)
    fail("expected a batch of samples such as {}, got {}", own.str(), batch.shape().str());
  const Shape sample = batch.shape().sample();
  const int64_t count = batch.shape().batch();
  const int64_t rows = ceil_div(count, ceil_div(batch.shape().elements(), kValuesAtOnce));
  const auto samples = make_dataset(batch, Array({count}, DType::Int64));
  check_units(*samples, predictor().data_options());
  const Normalizer normalizer(model_->info.normalization, sample == own ? predictor().sample_shape() : sample);
  if (pass_ == nullptr || pass_->input_shape() != sample.batched(rows)) {
    pass_.reset();
    pass_ = std::make_shared<Pass>(network.device(), sample.batched(rows), [&](const Tensor& input) {
      return Tensors{network.forward(input, Mode::Inference)};
    });
  }
  Array all(pass_->output_shape().sample().batched(count), DType::Float32);
  std::vector<float> values(to_size(rows * sample.elements()));
  for (int64_t first = 0; first < count; first += rows) {
    for (int64_t row = 0; row < std::min(rows, count - first); ++row) {
      const auto part = std::span(values).subspan(to_size(row * sample.elements()), to_size(sample.elements()));
      samples->read(first + row, part);
      normalizer.apply(part);
    }
    const Array results = pass_->run(values);
    const auto rest = all.values<float>().subspan(to_size(first * all.shape().sample().elements()));
    std::copy_n(results.values<float>().begin(), std::min(results.values<float>().size(), rest.size()), rest.begin());
  }
  return all;
}

std::shared_ptr<const Dataset> Learner::dataset_of(std::span<const LabelledSample> samples) {
  if (samples.empty()) fail("there are no samples");
  return predictor().task().takes_any_size() ? whole_images(samples, predictor())
                                             : fitted_samples(samples, predictor());
}

std::vector<EpochMetrics> Learner::fit(std::shared_ptr<const Dataset> samples, const Setting& config,
                                       const FitOptions& options) {
  if (samples == nullptr) fail("there is no training set");
  Network& network = *model_->network;
  ModelInfo info = model_->info;
  const auto [task, loss] = goal_of(config, info.config, *samples, network.output_shape());
  info.config.set("task", encode(task->name()));
  info.config.set("loss", checked_table(loss));

  double validation = 0;
  Schema schema;
  schema.add("validation", validation, "").at_least(0).below(1);
  schema.add("mean", info.normalization.mean, "");
  schema.add("std", info.normalization.std, "").above(0);
  schema.read(config["data"], "[data]");
  if (!config["data"]["mean"] && samples->size() > 0) check_units(*samples, predictor().data_options());

  Data data{std::move(samples), {}, info.normalization, info.class_names, info.config["data"], {}, 0, task->name()};
  if (validation > 0) {
    const SplitData parts = split_dataset(
        data.train,
        {.validation = validation, .seed = static_cast<int64_t>(options.seed), .classes = info.class_names});
    std::tie(data.train, data.test) = std::pair(parts.train, parts.held_out);
  }
  TensorFile before = weights();
  std::vector<std::pair<Parameter*, bool>> frozen;
  for (const auto& [name, parameter] : network.parameters()) frozen.emplace_back(parameter, parameter->frozen);
  predictor_.reset();
  pass_.reset();
  std::swap(info, model_->info);
  const auto thaw = [&](const void* /*self*/) {
    for (const auto& [parameter, was] : frozen) parameter->frozen = was;
  };
  const std::unique_ptr<const void, decltype(thaw)> thaws_at_the_end(this, thaw);
  try {
    return Trainer(network, network.device(), read_optimizer(config), loss).fit(data, options);
  } catch (const Interrupted&) {
    throw;
  } catch (...) {
    model_->info = std::move(info);
    load_weights(network, std::move(before), "the weights before training");
    throw;
  }
}

}  // namespace tarn
