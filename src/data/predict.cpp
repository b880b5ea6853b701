#include "tarn/predict.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>

#include "data/inputs.hpp"
#include "data/normalization.hpp"
#include "data/readers.hpp"
#include "data/units.hpp"
#include "tarn/devices.hpp"
#include "tarn/ops.hpp"
#include "tarn/step.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

/// How a model's outputs are to be read.
struct OutputMeaning {
  enum class Squash : uint8_t { None, Softmax, Sigmoid };

  Squash squash = Squash::None;
  bool probabilities = false;
  bool classes = false;
};

namespace {

using Squash = OutputMeaning::Squash;

constexpr size_t kMaxBatch = 32;
constexpr size_t kMaxBatchValues = 1 << 21;

OutputMeaning meaning_of(Network& network, const Setting& config, bool regression) {
  const Shape output = network.output_shape();
  const Layer* last = &network;
  while (last->type() == "network" && !last->children().empty()) last = last->children().back();
  const LabelHints::Loss loss = read_label_hints(config).loss;
  const bool classes = !regression && output.sample().elements() == output.channels();
  if (last->type() == "softmax") return {Squash::None, true, classes};
  if (loss == LabelHints::Loss::Bce) return {Squash::Sigmoid, true, classes};
  if (loss == LabelHints::Loss::Mse) return {Squash::None, false, classes};
  if (last->type() == "sigmoid" && !config["loss"]) return {Squash::None, true, classes};
  return classes && output.channels() > 1 ? OutputMeaning{Squash::Softmax, true, true} : OutputMeaning{};
}

void interpret(std::span<const float> outputs, const OutputMeaning& meaning, Prediction& prediction) {
  std::vector<float>& values = prediction.values;
  values.assign(outputs.begin(), outputs.end());
  if (meaning.squash == Squash::Sigmoid) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
  } else if (meaning.squash == Squash::Softmax) {
    const float largest = std::ranges::max(values);
    double total = 0;
    for (float& value : values) total += value = std::exp(value - largest);
    for (float& value : values) value = static_cast<float>(value / total);
  }
  if (!meaning.classes) return;
  if (values.size() == 1) values.insert(values.begin(), 1 - values.front());  // one output stands for class 1
  prediction.label = std::ranges::max_element(values) - values.begin();
}

DataOptions options_for(const ModelInfo& info, const Setting& given) {
  Setting data = info.config["data"];
  data.set("skip_bad", encode(false));  // each of these files was asked for
  if (given["data"]) data.merge(given["data"]);
  Setting config = info.config;
  config.set("data", data);
  return read_data_options(config);
}

}  // namespace

std::string Prediction::place() const {
  if (line) return fmt::format("{}:{}", file.string(), *line);
  return index ? fmt::format("{}[{}]", file.string(), *index) : file.string();
}

class Predictor::State {
 public:
  State(const std::filesystem::path& path, const Setting& config)
      : model_(load_model(path, open_device(config))),
        options(options_for(model_.info, config)),
        shape(options.shape),
        meaning(meaning_of(*model_.network, model_.info.config, options.regression == true)),
        normalizer({options.mean, options.std}, shape),
        range(options) {
    if (shape.elements() != model_.network->sample_shape().elements()) {
      fail("{}: data.shape is {}, but the model's input is {}", path.string(), shape.str(),
           model_.network->sample_shape().str());
    }
  }

  /// Adds a raw sample to a batch, normalised.
  void add(std::span<const float> sample, std::vector<float>& batch) const {
    if (std::ssize(sample) != shape.elements()) {
      fail("a sample of {} has {} values, got {}", shape.str(), shape.elements(), sample.size());
    }
    batch.insert(batch.end(), sample.begin(), sample.end());
    normalizer.apply(std::span(batch).last(sample.size()));
  }

  /// Fills in a prediction for each sample of the batch, and empties that.
  void run(std::vector<float>& batch, std::span<Prediction> predictions) {
    if (predictions.empty()) return;
    // Padding to a power of two keeps the number of plans small.
    const size_t size = std::bit_ceil(predictions.size());
    batch.resize(size * to_size(shape.elements()));
    const std::vector<float> outputs = forward(batch, static_cast<int64_t>(size));
    batch.clear();
    const size_t width = outputs.size() / size;
    for (size_t i = 0; i < predictions.size(); ++i) interpret({&outputs[i * width], width}, meaning, predictions[i]);
  }

 private:
  struct Pass {
    Tensor input;
    Step step;
  };

  std::vector<float> forward(std::span<const float> batch, int64_t size) {
    const std::lock_guard lock(mutex_);
    if (!passes_.contains(size)) {
      Network& network = *model_.network;
      const Tensor input = Tensor::empty(network.device(), {size, shape.elements()});
      Step step(network.device(), [&] {
        return Tensors{network.forward(ops::reshape(input, network.sample_shape().batched(size)), Mode::Inference)};
      });
      passes_.emplace(size, Pass{input, std::move(step)});
    }
    Pass& pass = passes_.at(size);
    pass.input.write(batch);
    pass.step.run();
    return pass.step.outputs().front().to_vector();
  }

  LoadedModel model_;
  std::mutex mutex_;
  std::map<int64_t, Pass> passes_;

 public:
  const DataOptions options;
  const Shape shape;
  const OutputMeaning meaning;
  const Normalizer normalizer;
  const TrainedRange range;
};

Predictor::Predictor(const std::filesystem::path& model_file, const Setting& config)
    : state_(std::make_unique<State>(model_file, config)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Prediction Predictor::predict(std::span<const float> sample) const {
  std::vector<float> batch;
  Prediction prediction;
  state_->add(sample, batch);
  prediction.out_of_range = state_->range.is_far(sample);
  state_->run(batch, {&prediction, 1});
  return prediction;
}

std::vector<Prediction> Predictor::predict(const std::filesystem::path& path, std::vector<std::string>* notes) const {
  std::vector<Prediction> predictions;
  predict_each(
      path, [&](Prediction prediction) { predictions.push_back(std::move(prediction)); }, notes);
  return predictions;
}

void Predictor::predict_each(const std::filesystem::path& path, const std::function<void(Prediction)>& take,
                             std::vector<std::string>* notes) const {
  std::vector<std::string> unwanted;
  std::vector<std::string>& lines = notes != nullptr ? *notes : unwanted;
  std::vector<Prediction> waiting;
  std::vector<float> batch;
  const auto run = [&] {
    state_->run(batch, waiting);
    for (Prediction& prediction : waiting) take(std::move(prediction));
    waiting.clear();
  };
  RangeWatch watch(state_->range);
  read_inputs(path, state_->options, lines, [&](std::span<const float> sample, Prediction origin) {
    state_->add(sample, batch);
    origin.out_of_range = watch.add(sample, [&] { return origin.place(); });
    waiting.push_back(std::move(origin));
    const size_t count = waiting.size();
    if (count == kMaxBatch || (std::has_single_bit(count) && batch.size() > kMaxBatchValues / 2)) run();
  });
  run();
  watch.report(path.string(), lines);
}

const Shape& Predictor::sample_shape() const { return state_->shape; }

std::string Predictor::class_name(int64_t label) const {
  const std::vector<std::string>& names = state_->options.classes;
  return label >= 0 && label < std::ssize(names) ? names[to_size(label)] : std::to_string(label);
}

bool Predictor::gives_probabilities() const { return state_->meaning.probabilities; }

}  // namespace tarn
