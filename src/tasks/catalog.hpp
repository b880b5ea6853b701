#pragma once

#include "tarn/task.hpp"

namespace tarn {

/// The task that a configuration names; null if it names none.
const TaskType* configured_task(const Setting& config);

/// For a model or data that names no task: the first built-in one that takes this kind of target.
const TaskType& task_taking(const ValueKind& kind);
/// The same for a data set's targets. `output` is one sample's.
const TaskType& task_taking(const Dataset& data, const Shape& output, const LossOptions& loss);

/// The colours of a task's classes, for a `[data]` table. Empty unless its targets lie in the image.
std::vector<uint32_t> task_colors(const TaskType& task, const Setting& data, int64_t classes);

struct Glance;
/// As `load_data`, but it reads only some of the files.
Data glance_at_data(const Setting& config, Glance& glance);

/// Whether a task scores a model's outputs. One that does not asks nothing of the model.
inline bool is_scored(const TaskType& task) { return !task.metrics.empty(); }

}  // namespace tarn
