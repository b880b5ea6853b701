#include "train/updater.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "layers/layer_call.hpp"
#include "tarn/training_step.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

double sum_of_parts(double own, const Shard& share) {
  double sum = share.count > 0 ? own : 0;
  if (share.processes != nullptr) share.processes->sum({&sum, 1});
  return sum;
}

void freeze_all_but_memory(Layer& model, const std::string& task) {
  const std::vector<NamedParameter> all = model.parameters();
  const auto is_memory = [](const NamedParameter& named) { return named.parameter->role == Parameter::Role::Memory; };
  if (std::ranges::none_of(all, is_memory))
    fail(R"(the task "{}" trains no weights, and the model has no memory_bank to fill)", task);
  for (const NamedParameter& named : all) named.parameter->frozen |= !is_memory(named);
}

}  // namespace

void check_finite(const std::string& what, double value, int64_t step) {
  if (std::isfinite(value)) return;
  // The first loss comes before any update.
  const char* const advice =
      step == 1 && what == "the loss"
          ? "Look for values that are not finite, and for indices that are normalised or out of range."
          : "Try a lower optimizer.lr.";
  throw Diverged(fmt::format("{} is {} at step {}, so training stopped without saving. {}", what,
                             std::isnan(value) ? "NaN" : "infinite", step, advice));
}

Updater::Updater(const TrainingMethod& method, Optimizer* optimizer, const Batcher& batcher, const Sampler& sampler,
                 const Loss& loss)
    : method_(method),
      optimizer_(optimizer),
      batcher_(batcher),
      sampler_(sampler),
      loss_(loss),
      losses_(Tensor::full(method.device, {kMaxWaiting + sampler.first_batch_of(1)}, 0)) {
  if (!learns_weights()) freeze_all_but_memory(method.model, batcher.job().spec.type.name);
  if (sampler.first_batch_of(1) > 1 && learns_weights()) sum_.emplace(method.model, method.device, *optimizer);
  const Step& step = plan_for(sampler.share_of(0)).step;
  if (sum_) sum_->prepare();
  if (method.is_own()) find_own_state(step);
}

NamedTensors Updater::train_on(const Feed& feed) {
  Layer& model = method_.model;
  const TrainingScope training(model);
  if (method_.own_step) return method_.own_step(feed.batch());
  const auto task_loss = [&] {
    const Tensors outputs = feed.outputs();
    if (batcher_.job().spec.type.outputs.size() > 1) return feed.loss(loss_, outputs);
    return total_loss(model, outputs, [&](const Tensor& output) { return feed.loss(loss_, {output}); });
  };
  if (!learns_weights()) return {{"loss", task_loss()}};
  const Tensor value = method_.own_loss ? backward_within(model, [&] { return method_.own_loss(feed.batch()); })
                                        : backward(model, task_loss);
  sum_ ? sum_->add() : optimizer_->step();
  return {{"loss", value}};
}

Tensors Updater::record(const Feed& feed) {
  const auto update = [&] {
    const NamedTensors figures = train_on(feed);
    if (figures.size() == 0) fail("a step must return its loss");
    for (const auto& [name, figure] : figures) {
      if (figure && figure.shape().elements() == 1 && figure.dtype() == DType::Float32) continue;
      fail("a step returns float32 scalars, and \"{}\" is none", name);
    }
    figure_names_ = figures.names();
    return figures.tensors();
  };
  return whole_update(method_.model, update);
}

Updater::Plan& Updater::plan_for(const Shard& share) {
  if (const auto known = plans_.find(share.total); known != plans_.end()) return known->second;
  Feed feed(batcher_, method_.device, share.rows());
  Step step(
      method_.device, [&] { return record(feed); }, share);
  return plans_.emplace(share.total, Plan{std::move(feed), std::move(step)}).first->second;
}

void Updater::find_own_state(const Step& step) {
  Tensors named;
  for (const auto& [name, parameter] : method_.model.parameters()) named.push_back(parameter->value);
  if (optimizer_ != nullptr) {
    for (const auto& [name, tensor] : optimizer_->state()) named.push_back(tensor);
  }
  for (const Tensor& tensor : step.state()) {
    if (std::ranges::none_of(named, [&](const Tensor& other) { return other.is(tensor); }))
      own_state_.push_back(tensor);
  }
}

int64_t Updater::update(int64_t step, const std::function<Batch&()>& next_batch) {
  const int64_t first = sampler_.first_batch_of(step);
  const int64_t end = sampler_.first_batch_of(step + 1);
  // A callback may have changed a number that the program's own code reads.
  if (method_.is_own() && (std::has_single_bit(to_size(step)) || step % sampler_.steps_per_epoch() == 0)) {
    const Plan& plan = plan_for(sampler_.share_of(0));
    plan.step.check([&] { return record(plan.feed); });
  }
  int64_t samples = 0;
  for (int64_t number = first; number < end; ++number) samples += sampler_.share_of(number).total;
  for (int64_t number = first; number < end; ++number) {
    const Shard share = sampler_.share_of(number);
    auto& [feed, pass] = plan_for(share);
    feed.write(next_batch());
    if (sum_) sum_->weigh(static_cast<double>(share.total) / static_cast<double>(samples), number == first);
    pass.run();
    losses_.rows(std::ssize(waiting_), 1).copy_from(pass.outputs().front());
    waiting_.push_back({share, step + 1});
  }
  if (sum_) sum_->apply();
  return samples;
}

bool Updater::losses_are_due() const {
  return waiting_.size() >= kMaxWaiting || waiting_.back().share.processes != nullptr || since_taken_.seconds() > 0.1;
}

double Updater::take_losses(LossTotal& epoch) {
  std::vector<double> losses = losses_.to_vector<double>();
  LossTotal recent;
  for (size_t i = 0; i < waiting_.size(); ++i) {
    const auto& [share, step] = waiting_[i];
    losses[i] = sum_of_parts(losses[i], share);
    check_finite("the loss", losses[i], step);
    recent.add(losses[i], share.total);
    epoch.add(losses[i], share.total);
  }
  const Shard& last = waiting_.back().share;
  for (size_t i = 0; method_.own_step && i < figure_names_.size(); ++i)
    figures_[figure_names_[i]] = sum_of_parts(plans_.at(last.total).step.outputs()[i].item(), last);
  waiting_.clear();
  since_taken_ = {};
  return recent.mean();
}

}  // namespace tarn
