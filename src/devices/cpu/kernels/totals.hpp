#pragma once

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// Turns a column's totals into its results, in place.
using FinishTotals = std::function<void(std::span<double> totals)>;

/// Adds the task that sums the threads' doubles, `[output][column]`, into the node's outputs.
void add_totals(const Node& node, TaskList& list, const Partials& partials, int64_t columns, FinishTotals finish = {});

}  // namespace tarn::cpu
