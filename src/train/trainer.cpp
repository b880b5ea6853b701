#include "tarn/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/evaluator.hpp"
#include "train/progress.hpp"
#include "train/run_folder.hpp"
#include "train/typed_table.hpp"

namespace tarn {
namespace {

[[noreturn]] void diverge(const std::string& what, double value, int64_t step) {
  throw Diverged(
      fmt::format("{} is {} at step {}, so training stopped and no model was saved. Try a lower optimizer.lr.", what,
                  std::isnan(value) ? "NaN" : "infinite", step));
}

/// Keeps the losses of recent steps on the device, so that the host need not wait for each.
class LossQueue {
 public:
  explicit LossQueue(const Device& device) : losses_(Tensor::full(device, {kCapacity}, 0)) {
    samples_.reserve(kCapacity);
  }

  void push(const Tensor& loss, int64_t samples) {
    losses_.rows(std::ssize(samples_), 1).copy_from(loss);
    samples_.push_back(samples);
  }

  bool is_due() const { return samples_.size() == kCapacity || since_drained_.seconds() > 0.1; }

  struct Total {
    double loss = 0;
    int64_t samples = 0;

    void add(double batch_loss, int64_t batch_size) {
      loss += batch_loss * static_cast<double>(batch_size);
      samples += batch_size;
    }
    double mean() const { return loss / static_cast<double>(samples); }
  };

  /// Moves the queue, whose last entry is from `last_step`, into `epoch` and returns its own total. Throws if a loss
  /// is not finite.
  Total drain(int64_t last_step, Total& epoch) {
    const std::vector<double> losses = losses_.to_vector<double>();
    Total recent;
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (!std::isfinite(losses[i]))
        diverge("the loss", losses[i], last_step - static_cast<int64_t>(samples_.size() - 1 - i));
      recent.add(losses[i], samples_[i]);
      epoch.add(losses[i], samples_[i]);
    }
    samples_.clear();
    since_drained_ = {};
    return recent;
  }

 private:
  static constexpr int64_t kCapacity = 64;

  Tensor losses_;
  std::vector<int64_t> samples_;
  Stopwatch since_drained_;
};

/// The state of one call of `fit`.
class Run {
 public:
  Run(Network& network, const OptimizerOptions& optimizer, const Loss& loss, const Data& data,
      const FitOptions& options)
      : network_(network),
        loss_(loss),
        options_(options),
        samples_(data.train->size()),
        batcher_(make_batcher(network, *data.train, data.normalization, loss)),
        optimizer_(network, optimizer, {options.clip_grad_norm, options.clip_grad_value}),
        position_{0, ceil_div(samples_, options.batch_size) * options.epochs, ceil_div(samples_, options.batch_size)},
        last_step_(options.max_steps > 0 ? std::min(options.max_steps, position_.total_steps) : position_.total_steps),
        losses_(network.device()) {
    if (!data.class_names.empty() && std::ssize(data.class_names) != batcher_.classes()) {
      fail("data.classes names {} classes, but the model has {}", data.class_names.size(), batcher_.classes());
    }
  }

  int64_t step() const { return position_.step; }
  int64_t last_step() const { return last_step_; }

  /// Returns the mean loss.
  double train_epoch(int64_t epoch, Progress& progress) {
    std::vector<int64_t> order = shuffled_order(samples_, options_.seed, epoch);
    if (!options_.shuffle) std::iota(order.begin(), order.end(), 0);
    batcher_.augment(options_.augmentation, options_.seed, epoch);
    LossQueue::Total total;
    for (std::span<const int64_t> left = order; !left.empty() && step() < last_step_;) {
      const auto batch = left.first(std::min(left.size(), to_size(options_.batch_size)));
      left = left.subspan(batch.size());
      train_batch(batch);
      if (!losses_.is_due() && !left.empty() && step() < last_step_) continue;
      const LossQueue::Total recent = losses_.drain(step(), total);
      progress.advance(epoch, step(), (epoch - 1) * samples_ + total.samples, recent.mean());
    }
    return total.mean();
  }

 private:
  void train_batch(std::span<const int64_t> batch) {
    const int64_t size = std::ssize(batch);
    auto& plan =
        plans_.try_emplace(size, network_, loss_, optimizer_, network_.sample_shape().batched(size)).first->second;
    batcher_.fill(batch, plan.input(), plan.target());
    optimizer_.set_learning_rate(learning_rate(options_.schedule, optimizer_.base_learning_rate(), position_));
    plan.run();
    losses_.push(plan.loss(), size);
    ++position_.step;
  }

  Network& network_;
  const Loss& loss_;
  const FitOptions& options_;
  int64_t samples_;
  Batcher batcher_;
  Optimizer optimizer_;
  RunPosition position_;
  int64_t last_step_;
  LossQueue losses_;
  /// By batch size: the full one, and the last of an epoch.
  std::map<int64_t, TrainingStep> plans_;
};

/// The last update has no loss after it that would show a fault.
void check_finite_weights(Network& network, int64_t step) {
  for (const auto& [name, parameter] : network.parameters()) {
    for (const double value : parameter->value.to_vector<double>()) {
      if (!std::isfinite(value)) diverge(name, value, step);
    }
  }
}

}  // namespace

void FitOptions::declare(Schema& schema) {
  schema.add("epochs", epochs, "Passes over the training set").at_least(1).at_most(1e9);
  schema.add("batch_size", batch_size, "Samples per step").at_least(1).at_most(Shape::kMaxElements);
  schema.add("max_steps", max_steps, "Stop after this many steps; 0 means no limit").at_least(0);
  schema.add("shuffle", shuffle, "Take the samples in a new order each epoch");
  schema.add("clip_grad_norm", clip_grad_norm, "The largest L2 norm of all gradients; 0 means no limit").at_least(0);
  schema.add("clip_grad_value", clip_grad_value, "The largest gradient element; 0 means no limit").at_least(0);
}

FitOptions read_fit_options(const Setting& config) {
  auto options = read_options<FitOptions>(config["train"], "[train]");
  options.schedule = read_schedule(config);
  options.augmentation = read_options<Augmentation>(config["augment"], "[augment]");
  options.seed = seed_of(config);
  return options;
}

Trainer::Trainer(Network& network, Device device, OptimizerOptions optimizer, LossOptions loss)
    : network_(network), device_(std::move(device)), optimizer_(std::move(optimizer)), loss_(std::move(loss)) {}

std::vector<EpochMetrics> Trainer::fit(const Data& data, const FitOptions& options) {
  checked(options, "[train]");
  checked_table(options.schedule);
  if (data.train == nullptr) fail("there is no training set");
  const Shape sample = network_.has_sample_shape() ? network_.sample_shape() : data.train->sample_shape();
  network_.build(sample.batched(1), device_, options.seed);

  const Loss loss(device_, loss_);
  Run run(network_, optimizer_, loss, data, options);
  std::optional<Evaluator> evaluator;
  if (data.test != nullptr) evaluator.emplace(network_, *data.test, data.normalization, loss);
  std::optional<RunFolder> folder;
  if (!options.out.empty()) folder.emplace(options.out, network_);

  Progress progress(options.verbose, options.epochs, run.last_step());
  progress.log(fmt::format("training on {} samples for {} steps, on {}", data.train->size(), run.last_step(),
                           device_.description()));
  std::vector<EpochMetrics> history;
  while (run.step() < run.last_step()) {
    const Stopwatch stopwatch;
    EpochMetrics metrics;
    metrics.epoch = std::ssize(history) + 1;
    metrics.train_loss = run.train_epoch(metrics.epoch, progress);
    check_finite_weights(network_, run.step());
    if (evaluator) metrics.test = evaluator->run();
    if (metrics.test && !std::isfinite(metrics.test->loss)) diverge("the test loss", metrics.test->loss, run.step());
    metrics.seconds = stopwatch.seconds();
    progress.finish_epoch(metrics);
    if (folder) folder->record(metrics);
    if (options.on_epoch) options.on_epoch(metrics);
    history.push_back(std::move(metrics));
  }
  if (folder) {
    ModelInfo info{data.normalization, data.class_names, options.config};
    if (data.settings) info.config.set("data", data.settings);
    info.config.set("loss", checked_table(loss_));
    progress.log("saved " + folder->save(network_, info).string());
  }
  return history;
}

}  // namespace tarn
