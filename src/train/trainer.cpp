#include "tarn/trainer.hpp"

#include <algorithm>

#include "config/text.hpp"
#include "config/typed_table.hpp"
#include "tasks/catalog.hpp"
#include "tensor/fail.hpp"
#include "train/run.hpp"

namespace tarn {

void FitOptions::declare(Schema& schema) {
  schema.add("epochs", epochs, "Passes over the training set").at_least(1).at_most(1e9);
  schema.add("batch_size", batch_size, "Samples per step, over all processes").at_least(1).at_most(Shape::kMaxElements);
  schema.add("max_steps", max_steps, "Stop after this many steps; 0 means no limit").at_least(0);
  schema.add("shuffle", shuffle, "Take the samples in a new order each epoch");
  schema.add("clip_grad_norm", clip_grad_norm, "The largest L2 norm of all gradients; 0 means no limit").at_least(0);
  schema.add("clip_grad_value", clip_grad_value, "The largest gradient element; 0 means no limit").at_least(0);
  schema.add("freeze", freeze, "Layers that training leaves as they are, by name or by the start of a dotted name");
  schema.add("patience", patience, "Stop after this many epochs without a gain; 0 means never").at_least(0);
  schema.add("keep_best", keep_best, "End with the weights of the best epoch, not the last");
  schema.add("monitor", monitor, "What makes an epoch better: test_loss, or test_ and a metric of the task");
  schema.add("min_delta", min_delta, "The change that a gain must exceed").at_least(0);
  schema.add("checkpoint_every", checkpoint_every, "Steps between checkpoints; 0 means one per epoch").at_least(0);
  schema.add("sync_batch_norm", sync_batch_norm, "Take batch norm's statistics over all processes");
  schema.add("minutes", minutes, "Fit the schedule into this time, in place of epochs; 0 means no limit")
      .at_least(0)
      .at_most(1e7);
  schema.add("ema", ema, "The decay of an average of the weights, which is tested and kept; 0 means none")
      .at_least(0)
      .below(1);
  schema.add("accumulate", accumulate, "The batches whose gradients make one step").at_least(1).at_most(4096);
}

FitOptions read_fit_options(const Setting& config) {
  auto options = read_options<FitOptions>(config["train"], "[train]");
  options.schedule = read_schedule(config);
  options.augment = read_options<Augmentation>(config["augment"], "[augment]");
  options.seed = seed_of(config);
  options.predict = config["predict"];
  return options;
}

Setting kept_predict(const FitOptions& options) {
  Setting table = options.predict;
  if (!options.augment.flip && table["flip"]) table.set("flip", encode(false));
  return table;
}

Trainer::Trainer(Layer& model, Device device, OptimizerOptions optimizer, LossOptions loss)
    : method_(new TrainingMethod{model, std::move(device), std::move(optimizer), std::move(loss)}) {}

Trainer::Trainer(Layer& model, Device device, OptimizerOptions optimizer, BatchLoss loss)
    : method_(new TrainingMethod{model, std::move(device), std::move(optimizer), {}, std::move(loss)}) {
  if (!method_->is_own()) fail("the loss is an empty function");
}

Trainer::Trainer(Layer& model, Device device, std::vector<Optimizer*> optimizers, BatchStep step)
    : method_(new TrainingMethod{model, std::move(device), {}, {}, {}, std::move(optimizers), std::move(step)}) {
  const auto& given = method_->own_optimizers;
  if (!method_->is_own() || given.empty() || std::ranges::count(given, nullptr) > 0)
    fail("a step of your own needs a function and its optimizers");
}

std::vector<EpochMetrics> Trainer::fit(const Data& data, const FitOptions& options) {
  FitOptions valid = checked(options, "[train]");
  checked(valid.augment, "[augment]");
  checked_table(valid.schedule);
  valid.monitor = folded(valid.monitor);
  valid.predict = kept_predict(valid);
  if (data.train == nullptr) fail("there is no training set");
  if (valid.existing == ExistingRun::Resume && valid.out.empty()) fail("resuming needs an output folder");
  if (valid.processes == nullptr) valid.processes = launched_processes();
  const TrainingMethod& method = *method_;
  if (method.own_step && (valid.accumulate > 1 || valid.clip_grad_norm > 0 || valid.clip_grad_value > 0))
    fail("a step of your own does its own accumulating and clipping. Give its optimizers a Clipping.");
  Data named = data;
  if (method.is_own() && named.task.empty()) named.task = kRawTask;
  try {
    Layer& model = method.model;
    if (!model.device()) model.set_seed(valid.seed);
    // A program's own code builds the model as it calls it, with inputs that only it knows.
    if (!method.is_own() || is_scored(find_task(named.task)) || (!valid.freeze.empty() && !model.device()))
      model.build((model.has_sample_shape() ? model.sample_shape() : data.train->sample_shape()).batched(1),
                  method.device, valid.seed);
    for (const std::string& prefix : valid.freeze) model.freeze(prefix);
    const Loss loss(method.device, method.loss ? *method.loss : find_task(named.task).loss);
    return Run(method, loss, named, valid).train();
  } catch (const Interrupted&) {
    throw;
  } catch (...) {
    valid.processes->abandon();
    throw;
  }
}

}  // namespace tarn
