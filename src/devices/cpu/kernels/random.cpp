#include "graph/random.hpp"

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/elementwise.hpp"

namespace tarn::cpu {

void add(const op::Increment& /*increment*/, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.run = [](const Call& call) { ++*call.at<int64_t>(1); };
  list.add(std::move(task));
}

void add(const op::Uniform& uniform, const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  task.uses[0] = read_whole(node.inputs[0]);
  task.run = [isa = list.isa, uniform, shape = list.graph.output(node, 0).shape](const Call& call) {
    const auto cells = static_cast<uint32_t>(shape.cells());
    const auto channels = static_cast<uint32_t>(shape.channels());
    float* result = call.at(1);
    for (int64_t sample = call.first; sample < call.first + call.count; ++sample) {
      const random::Stream stream = random::stream(uniform.key, *call.at<int64_t>(0), uniform.first_sample + sample);
      for (uint32_t cell = 0; cell < cells; ++cell, result += channels)
        simd::fill_uniform(isa, stream, cell, cells, result, channels);
    }
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
