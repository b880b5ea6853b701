#pragma once

#include "tarn/task.hpp"

namespace tarn {

std::shared_ptr<const Task> classify_task();
std::shared_ptr<const Task> regress_task();
std::shared_ptr<const Task> segment_task();
std::shared_ptr<const Task> restore_task();
std::shared_ptr<const Task> multilabel_task();
std::shared_ptr<const Task> detect_task();
std::shared_ptr<const Task> raw_task();

constexpr const char* kRawTask = "raw";

/// The task that a configuration names; null if it names none.
const Task* configured_task(const Setting& config);

/// The task of that name, or without a name the one that the targets suggest.
const Task& task_for(const std::string& name, const Dataset& data, const Shape& output, const LossOptions& loss);

}  // namespace tarn
