#include "tarn/predict.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>

#include "data/cache.hpp"
#include "data/images/boxes.hpp"
#include "data/media/sound.hpp"
#include "data/normalization.hpp"
#include "data/readers.hpp"
#include "data/units.hpp"
#include "formats/data_record.hpp"
#include "tarn/devices.hpp"
#include "tasks/answer_files.hpp"
#include "tasks/answerer.hpp"
#include "tasks/catalog.hpp"
#include "tasks/inputs.hpp"
#include "tasks/pass.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr size_t kMaxBatch = 32;
constexpr size_t kMaxBatchValues = 1 << 21;

/// A file of Tarn 0.1.0 names no task, and an imported model no loss either. Its last layer then has to tell.
Job job_of(LoadedModel& model, const Setting& given, DataOptions options) {
  Network& network = *model.network;
  Setting config = model.info.config;
  if (given["task"]) config.set("task", given["task"]);
  LossOptions loss = !config["loss"] && network.final_type() == "sigmoid" ? BceWithLogits{} : read_loss(config);
  const Task* task = configured_task(config);
  if (task == nullptr) {
    const Shape output = network.output_shape();
    const bool takes_classes = link_of(loss) == Link::Softmax;
    const bool classes =
        options.regression != true && output.cells() == 1 && !(takes_classes && output.channels() == 1);
    task = &find_task(classes ? "classify" : "regress");
    if (!classes && takes_classes) loss = Mse{};
  }
  Job job(network, *task, loss, Schema::of(options).write());
  job.head.min_score =
      read_options<PredictOptions>(given["predict"], "[predict]").min_score.value_or(job.head.min_score);
  return job;
}

DataOptions options_for(const LoadedModel& model, const Setting& given) {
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
  return read_data_options(config);
}

}  // namespace

void PredictOptions::declare(Schema& schema) {
  schema.add("tile", tile, "The longest side of a tile; 0 leaves it to memory and the model's reach")
      .at_least(0)
      .at_most(1e9);
  schema.add("min_score", min_score, "The least score of a box or a label").at_least(0).at_most(1);
}

std::string Prediction::place() const {
  if (line) return fmt::format("{}:{}", file.string(), *line);
  return index ? fmt::format("{}[{}]", file.string(), *index) : file.string();
}

class Predictor::State {
 public:
  State(std::shared_ptr<LoadedModel> model, const Setting& config)
      : model_(std::move(model)),
        options(options_for(*model_, config)),
        shape(options.shape),
        job(job_of(*model_, config, options)),
        normalizer({options.mean, options.std}, shape),
        range(options) {
    if (shape.elements() != model_->network->sample_shape().elements()) {
      fail("data.shape is {}, but the model's input is {}", shape.str(), model_->network->sample_shape().str());
    }
    const auto own = read_options<PredictOptions>(config["predict"], "[predict]");
    if (job.task.takes_any_size())
      answerer_ = answerer_for(job, {options.mean, options.std}, own.tile, filter_of(options));
  }

  /// For a task that takes any size. `watch` sees a crop from the middle.
  void answer(const Image& given, RangeWatch& watch, Prediction& prediction) {
    UnitSurvey(given, prediction.file.empty() ? "the image" : prediction.file.string(), options).check_fits(options);
    const Image scaled = options.white ? scaled_by_white(given, options) : Image();
    const Image& image = options.white ? scaled : given;
    const Image middle = middle_of(image, sides_of(shape));
    std::vector<float> sample(to_size(middle.cells() * middle.channels));
    write_sample(middle, sample);
    prediction.out_of_range = watch.add(sample, [&] { return prediction.place(); });
    const std::lock_guard lock(mutex_);
    answerer_(image, prediction);
    if (!prediction.image.pixels.empty() && prediction.image.palette.empty())
      prediction.image = unscaled_by_white(std::move(prediction.image), given.type, options);
  }

  /// Hands `take` each file, by its position, with its answer.
  void answer_files(const std::vector<std::filesystem::path>& files, std::vector<std::string>& notes,
                    const std::function<void(size_t, const CellFile&, Prediction)>& take) {
    BadItems bad(options.skip_bad);
    RangeWatch watch(range);
    for (size_t i = 0; i < files.size(); ++i) {
      CellFile file;
      try {
        file = read_cells(files[i], options, shape[0]);
        if (job.task.has_boxes() && file.image.planes > 1)
          fail("{}: has several pages, but boxes need one picture", files[i].string());
      } catch (const Error& error) {
        bad.add(error.what());
        continue;
      }
      Prediction prediction{.file = files[i]};
      answer(file.image, watch, prediction);
      take(i, file, std::move(prediction));
    }
    std::ranges::move(bad.notes(), std::back_inserter(notes));
    watch.report(notes);
  }

  /// Adds a raw sample to a batch, normalised.
  void add(std::span<const float> sample, std::vector<float>& batch) const {
    batch.insert(batch.end(), sample.begin(), sample.end());
    normalizer.apply(std::span(batch).last(sample.size()));
  }

  /// Fills in a prediction for each sample of the batch, and empties that.
  void run(std::vector<float>& batch, std::span<Prediction> predictions) {
    if (predictions.empty()) return;
    const std::vector<Array> outputs = forward(batch);
    const std::vector<std::string> names = job.network.output_names();
    for (size_t i = 0; i < predictions.size(); ++i) {
      for (size_t output = 0; output < names.size(); ++output) {
        const Shape own = outputs[output].shape().sample();
        const size_t bytes = to_size(own.elements()) * sizeof(float);
        predictions[i].outputs[names[output]] =
            Array(own, DType::Float32, outputs[output].bytes().subspan(i * bytes, bytes));
      }
      const Array& first = predictions[i].outputs[names.front()];
      job.task.answer(job.head, {first.values<float>(), job.head.output}, predictions[i]);
    }
  }

  /// For the windows of a long recording. Each counts by its energy, so silence does not; a tag counts wherever it is.
  void run_windows(std::span<const float> windows, Prediction& prediction) {
    const bool are_tags = job.head.link == Link::Sigmoid && job.classes() == job.head.output[0];
    const size_t size = to_size(shape.elements());
    std::vector<float> pooled(to_size(job.head.output.elements()), are_tags ? -INFINITY : 0);
    double total = 0;
    for (std::vector<float> batch; !windows.empty(); windows = windows.subspan(size)) {
      add(windows.first(size), batch);
      const Array outputs = forward(batch).front();
      const double energy = energy_of(windows.first(size));
      const auto share = static_cast<float>(energy / (total += energy));
      std::ranges::transform(pooled, outputs.values<float>(), pooled.begin(), [&](float so_far, float own) {
        return are_tags ? std::max(so_far, own) : std::lerp(so_far, own, share);
      });
    }
    job.task.answer(job.head, {pooled, job.head.output}, prediction);
  }

 private:
  /// Empties the batch. Padding it to a power of two keeps the number of plans small.
  std::vector<Array> forward(std::vector<float>& batch) {
    const auto size = static_cast<int64_t>(std::bit_ceil(batch.size() / to_size(shape.elements())));
    batch.resize(to_size(size * shape.elements()));
    const std::lock_guard lock(mutex_);
    const auto infer = [&](const Tensor& input) { return job.infer_all(input); };
    Pass& pass = passes_.try_emplace(size, job.network.device(), job.head.input.batched(size), infer).first->second;
    std::vector<Array> outputs;
    outputs.push_back(pass.run(batch));
    for (const Tensor& further : std::span(pass.outputs()).subspan(1)) outputs.push_back(further.read(DType::Float32));
    for (const Array& output : outputs) {
      if (output.shape().batch() != size)
        fail("an output of {} has no row for each of {} samples", output.shape().str(), size);
    }
    batch.clear();
    return outputs;
  }

  std::shared_ptr<LoadedModel> model_;
  std::mutex mutex_;
  std::map<int64_t, Pass> passes_;
  Answerer answerer_;

 public:
  const DataOptions options;
  const Shape shape;
  const Job job;
  const Normalizer normalizer;
  const TrainedRange range;
};

Predictor::Predictor(const std::filesystem::path& model_file, const Setting& config)
    : Predictor(std::make_shared<LoadedModel>(load_model(model_file, open_device(config))), config) {}
Predictor::Predictor(std::shared_ptr<LoadedModel> model, const Setting& config)
    : state_(std::make_unique<State>(std::move(model), config)) {}
Predictor::Predictor(Predictor&&) noexcept = default;
Predictor& Predictor::operator=(Predictor&&) noexcept = default;
Predictor::~Predictor() = default;

Prediction Predictor::predict_one(const SampleInput& input) const {
  Prediction prediction;
  RangeWatch watch(state_->range);
  if (task().takes_any_size()) {
    state_->answer(image_of_input(input, state_->options), watch, prediction);
  } else {
    const std::vector<float> sample = values_of_input(input, state_->options);
    prediction.out_of_range = watch.add(sample, [] { return std::string(); });
    if (std::ssize(sample) > sample_shape().elements()) {
      state_->run_windows(sample, prediction);
    } else {
      std::vector<float> batch;
      state_->add(sample, batch);
      state_->run(batch, {&prediction, 1});
    }
  }
  if (std::holds_alternative<std::vector<float>>(input) || std::holds_alternative<Sound>(input))
    watch.check_units("the sample");
  return prediction;
}

Prediction Predictor::predict(std::span<const float> sample) const {
  return predict_one(std::vector(sample.begin(), sample.end()));
}

Prediction Predictor::predict(const Image& image) const { return predict_one(image); }

Prediction Predictor::predict(Sound sound) const { return predict_one(std::move(sound)); }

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
  if (task().takes_any_size()) {
    return state_->answer_files(
        list_cell_files(path), lines,
        [&](size_t /*i*/, const CellFile& /*file*/, Prediction answer) { take(std::move(answer)); });
  }
  std::vector<Prediction> waiting;
  std::vector<float> batch;
  RangeWatch watch(state_->range);
  const auto run = [&] {
    if (!waiting.empty() && waiting.front().index) watch.check_units(path.string());
    state_->run(batch, waiting);
    for (Prediction& prediction : waiting) take(std::move(prediction));
    waiting.clear();
  };
  read_inputs(path, state_->options, lines, [&](std::span<const float> sample, Prediction origin) {
    origin.out_of_range = watch.add(sample, [&] { return origin.place(); });
    if (std::ssize(sample) > sample_shape().elements()) {
      run();
      state_->run_windows(sample, origin);
      return take(std::move(origin));
    }
    state_->add(sample, batch);
    waiting.push_back(std::move(origin));
    const size_t count = waiting.size();
    if (count == kMaxBatch || (std::has_single_bit(count) && batch.size() > kMaxBatchValues / 2)) run();
  });
  run();
  watch.report(lines);
}

void Predictor::predict_into(const std::vector<std::filesystem::path>& paths, const std::filesystem::path& out,
                             const std::function<void(Prediction)>& take, std::vector<std::string>* notes) const {
  if (!task().takes_any_size())
    fail(R"(the task "{}" has no images to write. Leave out --out, or set the task.)", task().name());
  if (out.empty()) fail(R"(the task "{}" gives an image for each input. Name their folder with --out.)", task().name());
  AnswerFolder folder(paths, out);
  std::vector<std::string> unwanted;
  state_->answer_files(
      folder.inputs(), notes != nullptr ? *notes : unwanted, [&](size_t i, const CellFile& file, Prediction answer) {
        const Head& head = state_->job.head;
        if (answer.boxes)
          answer.image =
              with_boxes(scaled_by_white(file.image, state_->options), *answer.boxes, head.colors, head.class_names);
        answer.written = folder.write(i, file, answer.image, sample_shape().rank() - 1);
        if (take) take(std::move(answer));
      });
}

const Task& Predictor::task() const { return state_->job.task; }

const Shape& Predictor::sample_shape() const { return state_->shape; }

int64_t Predictor::classes() const { return state_->job.classes(); }

const DataOptions& Predictor::data_options() const { return state_->options; }

std::string Predictor::class_name(int64_t label) const {
  const std::vector<std::string>& names = state_->options.classes;
  return label >= 0 && label < std::ssize(names) ? names[to_size(label)] : std::to_string(label);
}

bool Predictor::gives_probabilities() const { return state_->job.head.gives_probabilities; }

}  // namespace tarn
