#pragma once

#include <variant>

#include "tarn/options.hpp"

namespace tarn {

struct ConstantSchedule {
  static constexpr const char* kType = "constant";
  void declare(Schema& /*schema*/) {}
};

/// Multiplies the rate by `gamma` every `step_size` epochs.
struct StepSchedule {
  static constexpr const char* kType = "step";
  int64_t step_size = 0;
  double gamma = 0.1;

  void declare(Schema& schema);
};

/// Rises in a line for `warmup_steps`, then follows half a cosine down to `eta_min`.
struct CosineSchedule {
  static constexpr const char* kType = "cosine";
  int64_t warmup_steps = 0;
  double eta_min = 0;

  void declare(Schema& schema);
};

/// PyTorch's OneCycleLR with the optimizer's rate as the peak, and without cycling the momentum.
struct OneCycleSchedule {
  static constexpr const char* kType = "one_cycle";
  double pct_start = 0.3;
  double div_factor = 25;
  double final_div_factor = 1e4;

  void declare(Schema& schema);
};

using Schedule = std::variant<ConstantSchedule, StepSchedule, CosineSchedule, OneCycleSchedule>;

/// The `[schedule]` table of a configuration; constant if there is none.
Schedule read_schedule(const Setting& config);

/// A position in a run. `step` counts from 0.
struct RunPosition {
  int64_t step = 0;
  int64_t total_steps = 1;
  int64_t steps_per_epoch = 1;
};

/// The learning rate at a position, given the optimizer's own.
double learning_rate(const Schedule& schedule, double base_rate, const RunPosition& position);

}  // namespace tarn
