// An exchange is one unit, so it runs on the thread that called the plan, as MPI expects.

#include "devices/cpu/kernels/kernels.hpp"

namespace tarn::cpu {

void add(const op::Exchange& exchange, const Node& node, TaskList& list) {
  Task task{describe(list.graph, node, "host")};
  for (const ValueId input : node.inputs) task.uses.push_back(read_whole(input));
  for (const ValueId output : node.outputs) task.uses.push_back(write_whole(output));
  task.run = [work = exchange.work](const Call& call) { (*work)(call.operands); };
  task.is_fence = true;
  list.add(std::move(task));
}

}  // namespace tarn::cpu
