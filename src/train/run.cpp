#include "train/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "config/text.hpp"
#include "config/typed_table.hpp"
#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "formats/data_record.hpp"
#include "formats/model_table.hpp"
#include "layers/built_in.hpp"
#include "predict/inference.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/prefetcher.hpp"
#include "train/report/report.hpp"

namespace tarn {
namespace {

void check_class_names(const Data& data, int64_t classes) {
  const int64_t named = std::ssize(data.class_names);
  if (named == 0 || named == classes) return;
  if (classes == 0) fail("the data names {} classes, but its samples have numbers as targets", named);
  const std::string fault = fmt::format("the data names {} classes, but the model has {}.", named, classes);
  if (named > classes) fail("{} Give its last layer {} outputs, or list fewer in data.classes.", fault, named);
  if (data.skipped > 0) {
    fail("{} A class may have lost all its samples among the {} that were skipped. Mend those first.", fault,
         data.skipped);
  }
  fail("{} If these are only some of its classes, list all {} in data.classes.{}", fault, classes,
       named > 1 ? fmt::format(" If they are all, give its last layer {} outputs.", named) : "");
}

void check_monitor(const std::string& monitor, const TaskType& task) {
  std::vector<std::string> names{"test_loss"};
  for (const Metric& metric : task.metrics) names.push_back("test_" + metric.name);
  if (std::ranges::count(names, monitor) > 0) return;
  fail(R"(train.monitor: the task "{}" has no {}. Choose among {}.)", task.name, excerpt(monitor),
       fmt::join(names, ", "));
}

std::unique_ptr<Optimizer> optimizer_for(const TrainingMethod& method, const FitOptions& options) {
  if (!method.optimizer) return nullptr;
  return std::make_unique<Optimizer>(method.model, *method.optimizer,
                                     Clipping{options.clip_grad_norm, options.clip_grad_value});
}

FeatureRoom room_for_features(const TrainingMethod& method, const Data& data, const FitOptions& options) {
  if (method.is_own() || (options.epochs == 1 && options.minutes == 0)) return {};
  const auto samples = static_cast<double>(data.train->size() + (data.test != nullptr ? data.test->size() : 0));
  std::optional<double> gigabytes;
  if (data.settings["memory"]) decode(data.settings["memory"], gigabytes);
  return {memory_for_data(gigabytes) / samples,
          Shard::of(options.processes, std::min(options.batch_size, data.train->size())).rows()};
}

/// The `[data]` table, in which the training samples have joined those that the starting weights had seen.
Setting with_trained_samples(const Data& data) {
  Setting table = data.settings;
  if (!table["path"]) return table;
  Identities trained = identities_of(*data.train);
  if (const auto* earlier = table["trained_on"].get_if<std::string>())
    std::ranges::copy(parse_identities(*earlier), std::back_inserter(trained));
  table.set("trained_on", encode(identities_text(std::move(trained))));
  return table;
}

}  // namespace

BestEpoch::BestEpoch(const std::vector<EpochMetrics>& history, const FitOptions& options) {
  for (const EpochMetrics& metrics : history) add(metrics, options);
}

void BestEpoch::add(const EpochMetrics& metrics, const FitOptions& options) {
  if (!metrics.test) return;
  const std::string name = folded(options.monitor).erase(0, std::string_view("test_").size());
  const double score = metrics.test->metric(name) * (Metric{name, {}}.more_is_better() ? -1 : 1);
  if (std::isnan(score) || score >= score_ - options.min_delta) return;
  score_ = score;
  number_ = metrics.epoch;
}

int64_t kept_epoch(const std::vector<EpochMetrics>& history, const FitOptions& options) {
  return options.keep_best ? BestEpoch(history, options).number() : std::ssize(history);
}

Run::Run(const TrainingMethod& method, const Loss& loss, const Data& data, const FitOptions& options)
    : method_(method),
      network_(method.model),
      loss_(loss),
      data_(data),
      options_(options),
      processes_(*options.processes),
      job_(network_, loss.options(), data, *data.train,
           {.config = Setting(Setting::Table{{"predict", options.predict}})}),
      batcher_(job_, *data.train, options.augment, room_for_features(method, data, options)),
      sampler_(batcher_, options, options.processes),
      optimizer_(optimizer_for(method, options)),
      scheduled_(optimizer_ != nullptr ? std::vector{optimizer_.get()} : method.own_optimizers),
      updater_(method, optimizer_.get(), batcher_, sampler_, loss),
      average_(network_, options.ema),
      epoch_steps_(sampler_.steps_per_epoch()),
      planned_steps_(epoch_steps_ * (fills_time() ? 1'000'000'000 : options.epochs)),
      last_step_(std::min(planned_steps_, options.max_steps > 0 ? options.max_steps : INT64_MAX)),
      progress_(options, job_.spec.type.metrics) {
  if (is_scored(job_.spec.type)) check_class_names(data, job_.classes.count);
  if (!method.is_own()) job_.check_gives_logits();
  const bool tests = data.test != nullptr && (is_scored(job_.spec.type) || !method.own_step);
  if (!tests && (options.keep_best || options.patience > 0)) {
    fail("train.keep_best and train.patience need a test or validation set{}",
         data.test != nullptr ? ", and a task to score" : "");
  }
  check_monitor(options.monitor, job_.spec.type);
  if (!network_.device()) fail("the step does not run the model");
  if (tests) {
    evaluator_.emplace(job_, *data.test, loss, options.processes, room_for_features(method, data, options),
                       method.own_loss);
  }
  if (!options.out.empty()) {
    // A program's own code may have called only parts of the model.
    if (!network_.is_built()) network_.build(data.train->sample_shape().batched(1), method.device);
    describe_model(network_, is_registered);  // throws if the model could not be saved
  }
  settings_ = describe();
  if (!options.out.empty() && processes_.rank() == 0) folder_.emplace(options.out, options.existing);
}

std::vector<EpochMetrics> Run::train() {
  begin();
  {
    Prefetcher batches(std::bind_front(&Sampler::load, &sampler_), sampler_.first_batch_of(state_.step),
                       sampler_.first_batch_of(last_step_), sampler_.share_of(0).rows() * job_.spec.input.elements());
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
  if (folder_ && options_.existing == ExistingRun::Resume) resume(*folder_);
  if (processes_.size() > 1) {
    TensorFile start = capture(tensors(), state_, settings_);
    broadcast(start, processes_);
    if (const auto phrases = differences(settings_in(start), settings_); !phrases.empty()) {
      fail("process {} is set up otherwise than process 0: {}", processes_.rank(), phrases.front());
    }
    state_ = restore(start, tensors());
  }
  if (folder_) folder_->write_config(options_.config_text);
  best_ = BestEpoch(state_.history, options_);
  for (const EpochMetrics& epoch : state_.history) earlier_seconds_ += epoch.seconds;
  agreed_seconds_ = earlier_seconds_ + state_.epoch_seconds;
  if (state_.step > 0 && share_done() == 1) last_step_ = state_.step;

  progress_.log(fmt::format(
      "training on {} samples for {}, on {}{}", data_.train->size(),
      fills_time() ? fmt::format("{}{:.3g} minutes", options_.max_steps > 0 ? "at most " : "", options_.minutes)
                   : fmt::format("{} steps", last_step_),
      processes_.size() > 1 ? fmt::format("{} processes with ", processes_.size()) : "",
      network_.device().description()));
  if (batcher_.features() != nullptr)
    progress_.log("the first layers are frozen and their input does not change, so they run once for each sample");
  if ((options_.augment.flip || options_.augment.flip_vertical) && !job_.task->takes_mirror_images())
    progress_.log("no sample is flipped, since the task cannot tell what its targets would become");
  progress_.start(share_done());
  stopwatch_ = {};
}

bool Run::is_finished() const {
  const int64_t epochs = std::ssize(state_.history);
  return epochs * epoch_steps_ >= last_step_ || (options_.patience > 0 && epochs - best_.number() >= options_.patience);
}

double Run::seconds_spent() const { return earlier_seconds_ + state_.epoch_seconds + stopwatch_.seconds(); }

// Without a backward pass a test sample takes as long as any other, so the one test needs its share of the time.
double Run::share_done() const {
  const double tested =
      fills_time() || !evaluator_ ? 0 : static_cast<double>(data_.test->size()) / static_cast<double>(batcher_.size());
  const double by_clock = options_.minutes > 0 ? agreed_seconds_ * (1 + tested) / (60 * options_.minutes) : 0;
  return std::clamp(by_clock, static_cast<double>(state_.step) / static_cast<double>(last_step_), 1.0);
}

// Under a limit on the time, the run will have as many steps as the pace so far gives, or `max_steps`.
RunPosition Run::position() const {
  if (options_.minutes == 0 || state_.step == 0) return {state_.step, planned_steps_, epoch_steps_};
  const double steps = static_cast<double>(state_.step) * 60 * options_.minutes / std::max(agreed_seconds_, 1e-6);
  return {state_.step, std::min<int64_t>(std::llround(std::clamp(steps, 1.0, 1e18)), last_step_), epoch_steps_};
}

double Run::set_learning_rates() {
  const auto rate_of = [&](const Optimizer* optimizer) {
    return learning_rate(options_.schedule, optimizer->base_learning_rate(), position());
  };
  for (Optimizer* optimizer : scheduled_) optimizer->set_learning_rate(rate_of(optimizer));
  return rate_of(scheduled_.front());
}

void Run::train_epoch(Prefetcher& batches) {
  const int64_t epoch = std::ssize(state_.history) + 1;
  const auto end = [&] { return std::min(epoch * epoch_steps_, last_step_); };
  while (state_.step < end()) {
    const double rate = set_learning_rates();
    progress_.count(updater_.update(state_.step, [&]() -> Batch& { return batches.next(); }));
    average_.update(++state_.step);
    const bool stops = any_process_stops();
    if (share_done() == 1) last_step_ = state_.step;

    // A whole epoch is saved after its test. One that is cut short is saved before, so that it can go on.
    const bool is_due = options_.checkpoint_every > 0 && state_.step % options_.checkpoint_every == 0;
    const bool saves = (is_due || state_.step == end()) && state_.step < epoch * epoch_steps_;
    if (saves || stops || options_.on_step || state_.step == end() || updater_.losses_are_due()) {
      const double loss = updater_.take_losses(state_.epoch_loss);
      progress_.show(epoch, share_done(), loss);
      if (options_.on_step) options_.on_step({state_.step, epoch, loss, rate, updater_.figures()});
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

bool Run::any_process_stops() {
  std::array sums{options_.should_stop && options_.should_stop() ? 1.0 : 0.0,
                  processes_.rank() == 0 ? seconds_spent() : 0};
  processes_.sum(sums);
  agreed_seconds_ = sums[1];
  return sums[0] > 0;
}

void Run::finish_epoch() {
  check_weights();
  const int64_t kept_before = kept();
  EpochMetrics& metrics = state_.history.emplace_back();
  metrics = {.epoch = std::ssize(state_.history), .train_loss = state_.epoch_loss.mean()};
  if (evaluator_) average_.lend([&] { metrics.test = evaluator_->run(); });
  if (metrics.test) check_finite("the test loss", metrics.test->loss, state_.step);
  metrics.seconds = std::exchange(state_.epoch_seconds, 0) + std::exchange(stopwatch_, {}).seconds();
  earlier_seconds_ += metrics.seconds;
  state_.epoch_loss = {};

  best_.add(metrics, options_);
  const bool is_kept = kept() == metrics.epoch;
  if (is_kept && options_.keep_best) average_.lend([&] { state_.best_weights = weights_of(network_).arrays; });
  save_epoch(is_kept);
  progress_.finish_epoch(metrics);
  if (options_.on_epoch) options_.on_epoch(metrics);
  // A matrix for each epoch would fill the memory.
  if (const int64_t dropped = is_kept ? kept_before : metrics.epoch; dropped > 0) {
    if (auto& scores = state_.history[to_size(dropped - 1)].test) {
      scores->confusion = {};
      scores->per_class = {};
      scores->curves = {};
      scores->class_names = {};
    }
  }
}

// Short epochs of a large model would spend a limited time on little but saving.
void Run::save_epoch(bool is_kept) {
  constexpr double kTrainingPerSaving = 10;
  if (options_.minutes == 0 || is_finished() || since_saved_.seconds() > kTrainingPerSaving * saving_seconds_) {
    since_saved_ = {};
    if (state_.step == std::ssize(state_.history) * epoch_steps_) save_checkpoint();
    if (folder_ && is_kept && !is_finished()) average_.lend([&] { save_model_file(*folder_); });
    saving_seconds_ = std::exchange(since_saved_, {}).seconds();
  }
  if (folder_ && !is_finished()) folder_->write_metrics(state_.history, job_.spec.type.metrics);
}

void Run::calibrate(std::optional<Evaluation>& scores) {
  const Dataset& test = *data_.test;
  std::optional<Inference> inference;
  const auto wanted = [&](int64_t index) { return job_.example(test, index); };
  const auto predicted = [&](int64_t index) {
    return (inference ? *inference : inference.emplace(job_, test.sample_shape())).predict(test, index, wanted(index));
  };
  const Setting calibration =
      scores && scores->calibration ? scores->calibration : job_.task->calibrate({test.size(), wanted, predicted});
  if (!calibration) return;
  job_.set_calibration(calibration);
  // A meter that gives a calibration has applied it, unless it shows that it decided by another threshold.
  if (scores && scores->calibration &&
      (!scores->decision || encode(scores->decision->threshold).str() == calibration.str()))
    return;
  scores.emplace(evaluator_->run()).calibration = calibration;
}

void Run::finish() {
  average_.swap();
  if (state_.step < last_step_) progress_.log(fmt::format("no gain for {} epochs, so the run ends", options_.patience));
  if (!updater_.learns_weights() && state_.step < epoch_steps_)
    progress_.log(fmt::format("the run has ended after {}% of the samples", 100 * state_.step / epoch_steps_));
  if (kept() < std::ssize(state_.history)) {
    load_weights(network_, {state_.best_weights, {}}, "the best epoch");
    progress_.log(fmt::format("keeping the weights of epoch {}", kept()));
  }
  // A checkpoint holds an epoch's scores without their details.
  std::optional<Evaluation>& scores = state_.history.at(to_size(kept() - 1)).test;
  if (evaluator_ && scores && scores->task.empty()) scores = evaluator_->run();
  if (evaluator_) calibrate(scores);
  if (constexpr int64_t kFewTested = 20; evaluator_ && data_.test->size() < kFewTested)
    progress_.log(fmt::format("the scores are rough, since the test has only {} of the samples", data_.test->size()));
  for (EpochMetrics& epoch : state_.history) {
    if (epoch.test) epoch.test->task = job_.spec.type.name;
  }
  if (folder_) save_results(*folder_);
}

void Run::save_results(RunFolder& folder) {
  save_model_file(folder);
  folder.write_metrics(state_.history, job_.spec.type.metrics);
  const std::string title = path_text(absolute_path(options_.out / "").parent_path().filename());
  write_report(folder.report(), {title, network_, data_, state_.history, kept(), loss_.options(), model_info()});
  progress_.log(fmt::format("saved {} and {}", path_text(folder.model()), path_text(folder.report().filename())));
}

// The last update has no loss after it that would show a fault.
void Run::check_weights() const {
  for (const auto& [name, parameter] : network_.parameters()) {
    if (parameter->frozen) continue;
    const std::vector<float> values = parameter->value.to_vector();
    const auto bad = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) check_finite(name, *bad, state_.step);
  }
}

void Run::save_checkpoint() {
  if (!folder_) return;
  state_.epoch_seconds += std::exchange(stopwatch_, {}).seconds();
  TensorFile checkpoint = capture(tensors(), state_, settings_);
  checkpoint.metadata[kResumedDataKey] = data_.inherited ? data_.inherited.str() : "{}";
  write_checkpoint(folder_->checkpoint(), std::move(checkpoint));
}

// A model that does not take the data's samples, such as a generator, does not take their preprocessing either.
ModelInfo Run::model_info() const {
  Setting config(Setting::Table{{"task", encode(job_.spec.type.name)}});
  if (!is_scored(job_.spec.type) && network_.sample_shape() != job_.spec.input) return {.config = config};
  config.set("data", data_.settings);
  if (options_.predict) config.set("predict", options_.predict);
  if (method_.loss) config.set("loss", checked_table(*method_.loss));
  return {data_.normalization, data_.class_names, config, {}, job_.spec.calibration};
}

void Run::save_model_file(RunFolder& folder) {
  write_safetensors(folder.model(), model_content(network_, model_info(), folder.model()));
  const bool is_first = !std::exchange(has_recorded_data_, true);
  if (is_first) write_data_record(options_.out, with_trained_samples(data_));
  folder.take_over();
  if (is_first) folder.write_config(options_.config_text);
}

}  // namespace tarn
