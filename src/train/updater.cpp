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

Updater::Updater(Optimizer& optimizer, const Batcher& batcher, const Sampler& sampler, const Loss& loss)
    : optimizer_(optimizer),
      batcher_(batcher),
      sampler_(sampler),
      loss_(loss),
      losses_(Tensor::full(batcher.job().network.device(), {kMaxWaiting + sampler.first_batch_of(1)}, 0)) {
  if (sampler.first_batch_of(1) > 1) sum_.emplace(batcher.job().network, optimizer);
  plan_for(sampler.share_of(0));
  if (sum_) sum_->prepare();
}

Updater::Plan& Updater::plan_for(const BatchShare& share) {
  if (const auto known = plans_.find(share.total); known != plans_.end()) return known->second;
  Feed feed(batcher_, loss_, share.rows());
  Step step = batcher_.recording([&] {
    Layer& model = batcher_.job().network;
    return record_update(model, share, model.device(), [&] {
      const Tensor value = backward(model, [&] {
        return total_loss(model, model.forward_all({feed.input()}), std::bind_front(&Feed::loss, &feed));
      });
      sum_ ? sum_->add() : optimizer_.step();
      return Tensors{value};
    });
  });
  return plans_.emplace(share.total, Plan{std::move(feed), std::move(step)}).first->second;
}

int64_t Updater::update(int64_t step, const std::function<Batch&()>& next_batch) {
  const int64_t first = sampler_.first_batch_of(step);
  const int64_t end = sampler_.first_batch_of(step + 1);
  int64_t samples = 0;
  for (int64_t number = first; number < end; ++number) samples += sampler_.share_of(number).total;
  for (int64_t number = first; number < end; ++number) {
    const BatchShare share = sampler_.share_of(number);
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
    if (share.count == 0) losses[i] = 0;
    if (share.processes != nullptr) share.processes->sum({&losses[i], 1});
    check_finite("the loss", losses[i], step);
    recent.add(losses[i], share.total);
    epoch.add(losses[i], share.total);
  }
  waiting_.clear();
  since_taken_ = {};
  return recent.mean();
}

}  // namespace tarn
