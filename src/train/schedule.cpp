#include "tarn/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "config/typed_table.hpp"

namespace tarn {
namespace {

/// Half a cosine from `from` to `to`, after `done` of `length` steps.
double anneal(double from, double to, double done, double length) {
  const double share = length > 0 ? std::clamp(done / length, 0.0, 1.0) : 1;
  return to + (from - to) * (1 + std::cos(std::numbers::pi * share)) / 2;
}

double rate_of(const ConstantSchedule& /*schedule*/, double base, const RunPosition& /*at*/) { return base; }

double rate_of(const StepSchedule& schedule, double base, const RunPosition& at) {
  const int64_t drops = at.step / at.steps_per_epoch / std::max<int64_t>(schedule.step_size, 1);
  return base * std::pow(schedule.gamma, drops);
}

double rate_of(const CosineSchedule& schedule, double base, const RunPosition& at) {
  const auto warmup = static_cast<double>(schedule.warmup_steps);
  const auto step = static_cast<double>(at.step);
  if (step < warmup) return base * (step + 1) / warmup;
  return anneal(base, schedule.eta_min, step - warmup, static_cast<double>(at.total_steps) - warmup);
}

double rate_of(const OneCycleSchedule& schedule, double base, const RunPosition& at) {
  const auto total = static_cast<double>(at.total_steps);
  const auto step = static_cast<double>(at.step);
  const double peak = schedule.pct_start * total - 1;
  const double initial = base / schedule.div_factor;
  if (step <= peak) return anneal(initial, base, step, peak);
  return anneal(base, initial / schedule.final_div_factor, step - peak, total - 1 - peak);
}

}  // namespace

void StepSchedule::declare(Schema& schema) {
  schema.add("step_size", step_size, "The epochs between drops").required().at_least(1);
  schema.add("gamma", gamma, "The factor of each drop").at_least(0);
}

void CosineSchedule::declare(Schema& schema) {
  schema.add("warmup_steps", warmup_steps, "The steps over which the rate rises").at_least(0);
  schema.add("eta_min", eta_min, "The final rate").at_least(0);
}

void OneCycleSchedule::declare(Schema& schema) {
  schema.add("pct_start", pct_start, "The share of the run in which the rate rises").at_least(0).at_most(1);
  schema.add("div_factor", div_factor, "The peak rate over the first").above(0);
  schema.add("final_div_factor", final_div_factor, "The first rate over the last").above(0);
}

Schedule read_schedule(const Setting& config) {
  Schedule schedule;
  read_typed_table(config, "schedule", schedule);
  return schedule;
}

double learning_rate(const Schedule& schedule, double base_rate, const RunPosition& position) {
  return std::visit([&](const auto& typed) { return rate_of(typed, base_rate, position); }, schedule);
}

}  // namespace tarn
