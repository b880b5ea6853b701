#pragma once

#include "devices/cpu/task.hpp"

namespace tarn::cpu {

/// Adds the task that calls `finish(call, column, sum)`, where `sum(i)` is the total of all threads' double `i`.
void add_total(const Node& node, TaskList& list, const Partials& partials, int64_t columns, auto finish) {
  Task task{TaskList::side_work(node, "sum_threads", "tarn", columns), 1, {read_whole(partials.buffer)}};
  for (const ValueId output : node.outputs) task.uses.push_back(write_slice(output));
  task.run = [=](const Call& call) {
    const auto sum = [&](int64_t index) {
      double total = 0;
      for (int64_t thread = 0; thread < partials.copies; ++thread)
        total += partials.copy(call.at<double>(0), thread)[index];
      return total;
    };
    for (int64_t column = 0; column < columns; ++column) finish(call, column, sum);
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
