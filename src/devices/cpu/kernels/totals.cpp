#include "devices/cpu/kernels/totals.hpp"

#include <numeric>

#include "tensor/numbers.hpp"

namespace tarn::cpu {

void add_totals(const Node& node, TaskList& list, const Partials& partials, int64_t columns, FinishTotals finish) {
  const int64_t outputs = std::ssize(node.outputs);
  Task task{TaskList::side_work(node, "sum_threads", "tarn", 2 * partials.copies * outputs * columns),
            1,
            {read_whole(partials.buffer)}};
  // On one thread, the formulas that follow need one barrier fewer.
  if (cycles_of(task.info) > kBarrierCycles) task.units = columns / std::gcd<int64_t>(columns, 8);
  for (const ValueId output : node.outputs) task.uses.push_back(write_slice(output));
  task.scratch_floats = 2 * outputs;
  task.run = [=, finish = std::move(finish), per_unit = columns / task.units](const Call& call) {
    const std::span totals(reinterpret_cast<double*>(call.scratch), to_size(outputs));
    for (int64_t i = 0; i < call.count * per_unit; ++i) {
      for (int64_t at = call.first * per_unit + i; double& total : totals) {
        total = 0;
        for (int64_t thread = 0; thread < partials.copies; ++thread)
          total += partials.copy(call.at<double>(0), thread)[at];
        at += columns;
      }
      if (finish) finish(totals);
      for (size_t output = 0; output < totals.size(); ++output)
        call.at(1 + output)[i] = static_cast<float>(totals[output]);
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
