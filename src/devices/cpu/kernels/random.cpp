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
  Task task = list.per_row(node, "tarn");
  task.uses[0] = read_whole(node.inputs[0]);
  task.run = [isa = list.isa, uniform, shape = list.graph.output(node, 0).shape](const Call& call) {
    const int64_t channels = shape.channels();
    const int64_t positions = shape.positions();
    for_each_run(call.items(positions), positions, [&](int64_t sample, Range own) {
      const random::Stream stream =
          random::stream(uniform.key, *call.at<int64_t>(0), uniform.first_sample + call.first + sample);
      for (int64_t position = own.first; position < own.end; ++position) {
        simd::fill_uniform(isa, stream, static_cast<uint32_t>(position), static_cast<uint32_t>(positions),
                           call.at(1) + (sample * positions + position) * channels, channels);
      }
    });
  };
  list.add(std::move(task));
}

}  // namespace tarn::cpu
