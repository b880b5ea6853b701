#include "train/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "graph/random.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/prefetcher.hpp"
#include "train/report/report.hpp"
#include "train/typed_table.hpp"

namespace tarn {
namespace {

/// They say only when a run ends or saves, so a resumed run may change them.
constexpr std::array kFreeSettings{"train.epochs", "train.max_steps", "train.patience", "train.checkpoint_every"};

template <class Options>
Setting table_of(Options options) {
  return Schema::of(options).write();
}

/// Tells data sets apart without reading their samples.
Setting fingerprint(const Data& data) {
  uint64_t labels = 0;
  for (int64_t index = 0; data.train->target_size() == 0 && index < data.train->size(); ++index) {
    labels = random::derive(labels, to_size(data.train->label(index)));
  }
  return Setting(Setting::Table{{"samples", encode(data.train->size())},
                                {"test_samples", encode(data.test != nullptr ? data.test->size() : 0)},
                                {"label_hash", encode(fmt::format("{:016x}", labels))},
                                {"mean", encode(data.normalization.mean)},
                                {"std", encode(data.normalization.std)}});
}

int64_t best_epoch(const std::vector<EpochMetrics>& history, const FitOptions& options) {
  int64_t best = 0;
  double lowest = std::numeric_limits<double>::infinity();
  for (const EpochMetrics& metrics : history) {
    if (!metrics.test) continue;
    const double score = options.monitor == "test_loss" ? metrics.test->loss : -metrics.test->accuracy;
    if (score >= lowest - options.min_delta) continue;
    lowest = score;
    best = metrics.epoch;
  }
  return best;
}

}  // namespace

int64_t kept_epoch(const std::vector<EpochMetrics>& history, const FitOptions& options) {
  return options.keep_best ? best_epoch(history, options) : std::ssize(history);
}

Run::Run(Network& network, const OptimizerOptions& optimizer, const Loss& loss, const Data& data,
         const FitOptions& options)
    : network_(network),
      loss_(loss),
      data_(data),
      options_(options),
      processes_(*options.processes),
      batcher_(network, *data.train, data.normalization, loss),
      sampler_(batcher_, options, options.processes),
      optimizer_(network, optimizer, {options.clip_grad_norm, options.clip_grad_value}),
      updater_(network, optimizer_, batcher_, loss, options.augment),
      epoch_steps_(sampler_.steps_per_epoch()),
      last_step_(std::min(epoch_steps_ * options.epochs, options.max_steps > 0 ? options.max_steps : INT64_MAX)),
      progress_(options.verbose && processes_.rank() == 0, options.epochs, batcher_.classes() == 0) {
  if (!data.class_names.empty() && std::ssize(data.class_names) != batcher_.classes()) {
    fail("the data names {} classes, but the model has {}. Change its last layer's size.", data.class_names.size(),
         batcher_.classes());
  }
  if (data.test == nullptr && (options.keep_best || options.patience > 0)) {
    fail("train.keep_best and train.patience need a test or validation set");
  }
  if (options.monitor == "test_accuracy" && batcher_.classes() == 0) fail("train.monitor: regression has no accuracy");
  if (data.test != nullptr) evaluator_.emplace(network, *data.test, data.normalization, loss, options.processes);
  updater_.prepare(sampler_.share_of(0));
  settings_ = describe(optimizer);
  if (!options.out.empty() && processes_.rank() == 0) folder_.emplace(options.out, options.existing);
}

FlatSettings Run::describe(const OptimizerOptions& optimizer) const {
  std::vector<std::string> frozen;
  for (const auto& [name, parameter] : network_.parameters()) {
    if (parameter->frozen) frozen.push_back(name);
  }
  Setting model(Setting::Table{{"input", encode(network_.sample_shape().str())}, {"frozen", encode(frozen)}});
  if (!options_.out.empty()) model.merge(network_.settings());  // throws if the network could not be saved
  return flatten(Setting(Setting::Table{{"seed", encode(static_cast<int64_t>(options_.seed))},
                                        {"model", model},
                                        {"data", fingerprint(data_)},
                                        {"train", table_of(options_)},
                                        {"augment", table_of(options_.augment)},
                                        {"loss", checked_table(loss_.options())},
                                        {"optimizer", checked_table(optimizer)},
                                        {"schedule", checked_table(options_.schedule)}}));
}

std::vector<EpochMetrics> Run::train() {
  begin();
  {
    Prefetcher batches(std::bind_front(&Sampler::load, &sampler_), state_.step, last_step_,
                       sampler_.share_of(0).rows() * network_.sample_shape().elements());
    while (!is_finished()) {
      train_epoch(batches);
      finish_epoch();
    }
  }
  finish();
  return std::move(state_.history);
}

void Run::begin() {
  for (const std::string& note : data_.notes) progress_.log(note);
  if (folder_ && options_.existing == ExistingRun::Resume && folder_->has_checkpoint()) {
    const TensorFile checkpoint = read_checkpoint(folder_->checkpoint());
    check_same_run(settings_in(checkpoint), folder_->checkpoint().string() + ": cannot resume with this configuration");
    state_ = restore(checkpoint, network_, optimizer_);
    if (state_.step > last_step_) {
      fail("{}: is at step {}, but this configuration ends at step {}", folder_->checkpoint().string(), state_.step,
           last_step_);
    }
    progress_.log(fmt::format("resuming after step {}", state_.step));
  } else if (folder_ && options_.existing == ExistingRun::Resume) {
    progress_.log("there is no checkpoint yet, so the run starts from the beginning");
  }
  if (processes_.size() > 1) {
    TensorFile start = capture(network_, optimizer_, state_, settings_);
    broadcast(start, processes_);
    if (const auto phrases = differences(settings_in(start), settings_); !phrases.empty()) {
      fail("process {} is set up otherwise than process 0: {}", processes_.rank(), phrases.front());
    }
    state_ = restore(start, network_, optimizer_);
  }

  progress_.log(fmt::format("training on {} samples for {} steps, on {}{}", data_.train->size(), last_step_,
                            processes_.size() > 1 ? fmt::format("{} processes with ", processes_.size()) : "",
                            network_.device().description()));
  progress_.start(state_.step, last_step_);
  stopwatch_ = {};
}

void Run::check_same_run(const FlatSettings& saved, const std::string& source) {
  constexpr size_t kMostShown = 12;
  FlatSettings adopted = saved;
  for (const char* name : kFreeSettings) adopted[name] = settings_.at(name);
  std::vector<std::string> phrases = differences(adopted, settings_);
  if (phrases.size() > kMostShown) {
    phrases[kMostShown] = fmt::format("and {} more", phrases.size() - kMostShown);
    phrases.resize(kMostShown + 1);
  }
  if (!phrases.empty()) {
    fail("{}:\n  {}\nSet these back, or start a new run with this file as --weights.", source,
         fmt::join(phrases, "\n  "));
  }
  for (const std::string& phrase : differences(saved, adopted)) progress_.log(phrase);
}

bool Run::is_finished() const {
  const int64_t epochs = std::ssize(state_.history);
  return epochs * epoch_steps_ >= last_step_ ||
         (options_.patience > 0 && epochs - best_epoch(state_.history, options_) >= options_.patience);
}

void Run::train_epoch(Prefetcher& batches) {
  const int64_t epoch = std::ssize(state_.history) + 1;
  const int64_t end = std::min(epoch * epoch_steps_, last_step_);
  while (state_.step < end) {
    const BatchShare share = sampler_.share_of(state_.step);
    const RunPosition position{state_.step, epoch_steps_ * options_.epochs, epoch_steps_};
    optimizer_.set_learning_rate(learning_rate(options_.schedule, optimizer_.base_learning_rate(), position));
    updater_.update(batches.next(), share);
    progress_.count(share.total);
    ++state_.step;

    // A whole epoch is saved after its test. One that max_steps cuts short is saved before, so that it can go on.
    const bool is_due = options_.checkpoint_every > 0 && state_.step % options_.checkpoint_every == 0;
    const bool saves = (is_due || state_.step == end) && state_.step < epoch * epoch_steps_;
    const bool stops = any_process_stops();
    if (saves || stops || state_.step == end || updater_.losses_are_due()) {
      progress_.show(epoch, state_.step, updater_.take_losses(state_.step, state_.epoch_loss));
    }
    if (saves || stops) {
      check_weights();
      save_checkpoint();
    }
    if (!stops) continue;
    any_process_stops();  // a process that left now would have the launcher kill the one that is saving
    throw Interrupted(
        fmt::format("stopped after step {}{}", state_.step, options_.out.empty() ? "" : " and saved a checkpoint"));
  }
}

bool Run::any_process_stops() const {
  double votes = options_.should_stop && options_.should_stop() ? 1 : 0;
  processes_.sum({&votes, 1});
  return votes > 0;
}

void Run::finish_epoch() {
  check_weights();
  EpochMetrics& metrics = state_.history.emplace_back();
  metrics = {.epoch = std::ssize(state_.history), .train_loss = state_.epoch_loss.mean()};
  if (evaluator_) metrics.test = evaluator_->run();
  if (metrics.test) check_finite("the test loss", metrics.test->loss, state_.step);
  metrics.seconds = std::exchange(state_.epoch_seconds, 0) + std::exchange(stopwatch_, {}).seconds();
  state_.epoch_loss = {};

  const bool is_kept = kept_epoch(state_.history, options_) == metrics.epoch;
  if (is_kept && options_.keep_best) state_.best_weights = weights_of(network_).arrays;
  if (state_.step == metrics.epoch * epoch_steps_) save_checkpoint();
  if (folder_ && !is_finished()) {
    folder_->write_metrics(state_.history, batcher_.classes() == 0);
    if (is_kept) save_model_file();
  }
  progress_.finish_epoch(metrics);
  if (options_.on_epoch) options_.on_epoch(metrics);
  // With many classes, a matrix for each epoch would fill the memory.
  const int64_t kept = kept_epoch(state_.history, options_);
  for (EpochMetrics& other : state_.history) {
    if (other.test && other.epoch != kept) other.test->confusion = {};
  }
}

void Run::finish() {
  const int64_t kept = kept_epoch(state_.history, options_);
  if (state_.step < last_step_) progress_.log(fmt::format("no gain for {} epochs, so the run ends", options_.patience));
  if (kept < std::ssize(state_.history)) {
    load_weights(network_, {state_.best_weights, {}}, "the best epoch");
    progress_.log(fmt::format("keeping the weights of epoch {}", kept));
  }
  // A checkpoint holds an epoch's scores without their details.
  std::optional<Evaluation>& scores = state_.history.at(to_size(kept - 1)).test;
  if (evaluator_ && scores && scores->confusion.empty() && batcher_.classes() > 0) {
    Evaluation again = evaluator_->run();
    scores->confusion = std::move(again.confusion);
    scores->mistakes = std::move(again.mistakes);
  }
  if (!folder_) return;
  folder_->write_metrics(state_.history, batcher_.classes() == 0);
  save_model_file();
  const std::string title = (std::filesystem::absolute(options_.out) / "").lexically_normal().parent_path().filename();
  write_report(folder_->report(), {title, network_, data_, state_.history, kept});
  progress_.log(fmt::format("saved {} and {}", folder_->model().string(), folder_->report().filename().string()));
}

// The last update has no loss after it that would show a fault.
void Run::check_weights() const {
  for (const auto& [name, parameter] : network_.parameters()) {
    const std::vector<float> values = parameter->value.to_vector();
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) check_finite(name, *bad, state_.step);
  }
}

void Run::save_checkpoint() {
  if (!folder_) return;
  state_.epoch_seconds += std::exchange(stopwatch_, {}).seconds();
  write_checkpoint(folder_->checkpoint(), capture(network_, optimizer_, state_, settings_));
  folder_->remove_replaced_run();
}

void Run::save_model_file() const {
  const Setting config(Setting::Table{{"data", data_.settings}, {"loss", checked_table(loss_.options())}});
  save_model(network_, {data_.normalization, data_.class_names, config}, folder_->model());
}

}  // namespace tarn
