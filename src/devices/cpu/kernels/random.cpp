#include "graph/random.hpp"

#include "devices/cpu/kernels/kernels.hpp"
#include "devices/cpu/simd/elementwise.hpp"

namespace tarn::cpu {

bool add_random(const Node& node, TaskList& list) {
  Task task = list.per_sample(node, "tarn");
  if (node.as<op::Increment>() != nullptr) {
    task.run = [](const Call& call) { ++*call.at<int64_t>(1); };
  } else if (const auto* uniform = node.as<op::Uniform>()) {
    task.uses[0] = read_whole(node.inputs[0]);
    task.run = [isa = list.isa, source = *uniform, shape = list.graph.output(node, 0).shape](const Call& call) {
      const auto cells = static_cast<uint32_t>(shape.cells());
      const auto channels = static_cast<uint32_t>(shape.channels());
      float* result = call.at(1);
      for (int64_t sample = call.first; sample < call.first + call.count; ++sample) {
        const random::Stream stream = random::stream(source.key, *call.at<int64_t>(0), source.first_sample + sample);
        for (uint32_t cell = 0; cell < cells; ++cell, result += channels)
          simd::fill_uniform(isa, stream, cell, cells, result, channels);
      }
    };
  } else {
    return false;
  }
  list.add(std::move(task));
  return true;
}

}  // namespace tarn::cpu
