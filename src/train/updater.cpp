#include "train/updater.hpp"

#include <fmt/core.h>

#include <cmath>

#include "tensor/fail.hpp"
#include "train/step_parts.hpp"

namespace tarn {

void check_finite(const std::string& what, double value, int64_t step) {
  if (std::isfinite(value)) return;
  throw Diverged(fmt::format("{} is {} at step {}, so training stopped without saving. Try a lower optimizer.lr.", what,
                             std::isnan(value) ? "NaN" : "infinite", step));
}

Updater::Updater(Optimizer& optimizer, const Batcher& batcher, const Loss& loss)
    : optimizer_(optimizer),
      batcher_(batcher),
      loss_(loss),
      losses_(Tensor::full(batcher.job().network.device(), {kMaxWaiting}, 0)) {}

Updater::Plan& Updater::plan_for(const BatchShare& share) {
  if (const auto known = plans_.find(share.total); known != plans_.end()) return known->second;
  const Job& job = batcher_.job();
  Feed feed(batcher_, loss_, share.rows());
  Step step = job.with_head([&] {
    return record_update(
        job.network, optimizer_, share, [&] { return feed.input(); },
        [&](const Tensor& output) { return feed.loss(output); });
  });
  return plans_.emplace(share.total, Plan{std::move(feed), std::move(step)}).first->second;
}

void Updater::update(const Batch& batch, const BatchShare& share) {
  auto& [feed, step] = plan_for(share);
  feed.write(batch);
  step.run();
  losses_.rows(std::ssize(waiting_), 1).copy_from(step.outputs().front());
  waiting_.push_back(share);
}

bool Updater::losses_are_due() const {
  return waiting_.size() == kMaxWaiting || waiting_.back().processes != nullptr || since_taken_.seconds() > 0.1;
}

double Updater::take_losses(int64_t last_step, LossTotal& epoch) {
  std::vector<double> losses = losses_.to_vector<double>();
  LossTotal recent;
  for (size_t i = 0; i < waiting_.size(); ++i) {
    const BatchShare& share = waiting_[i];
    if (share.count == 0) losses[i] = 0;
    if (share.processes != nullptr) share.processes->sum({&losses[i], 1});
    check_finite("the loss", losses[i], last_step - static_cast<int64_t>(waiting_.size() - 1 - i));
    recent.add(losses[i], share.total);
    epoch.add(losses[i], share.total);
  }
  waiting_.clear();
  since_taken_ = {};
  return recent.mean();
}

}  // namespace tarn
