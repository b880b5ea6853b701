#include "split_step.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "tarn/devices.hpp"
#include "tarn/split_step.hpp"

namespace tarn::python {
namespace {

using OperandEntries = std::vector<std::tuple<std::string, std::vector<int64_t>, bool, bool>>;
/// The addresses of GOMP_parallel, GOMP_barrier, omp_get_thread_num and omp_get_num_threads.
using OpenMp = std::array<uintptr_t, 4>;

std::vector<SplitStep::Operand> operands_of(const OperandEntries& entries) {
  std::vector<SplitStep::Operand> operands;
  for (const auto& [name, strides, has_grad, is_fleeting] : entries)
    operands.push_back({name, strides, has_grad, is_fleeting});
  return operands;
}

/// OpenMP may give fewer threads than it is asked for, which then take several shares each.
ThreadTeam team_of(const OpenMp& functions) {
  return [=](size_t phases, int64_t shares, const std::function<void(size_t, int64_t)>& work) {
    auto region = [&] {
      const int own = pointer_at<int()>(functions[2])();
      const int threads = pointer_at<int()>(functions[3])();
      for (size_t phase = 0; phase < phases; ++phase) {
        if (phase > 0) pointer_at<void()>(functions[1])();
        for (int64_t share = own; share < shares; share += threads) work(phase, share);
      }
    };
    pointer_at<void(void (*)(void*), void*, unsigned, unsigned)>(functions[0])(
        [](void* function) { (*static_cast<decltype(region)*>(function))(); }, &region, static_cast<unsigned>(shares),
        0);
  };
}

template <auto Pass>
void run_pass(const SplitStep& step, const std::vector<uintptr_t>& addresses, uintptr_t arena,
              const std::optional<OpenMp>& open_mp) {
  std::vector<void*> memory;
  memory.reserve(addresses.size());
  for (const uintptr_t address : addresses) memory.push_back(pointer_at(address));
  without_gil([&] { (step.*Pass)(memory, pointer_at(arena), open_mp ? team_of(*open_mp) : ThreadTeam()); });
}

}  // namespace

void define_split_step(nb::module_& core) {
  using nb::arg;
  nb::class_<Device>(core, "Device").def("__init__", [](Device* self, const nb::dict& tables) {
    new (self) Device(open_device(setting_of(tables)));
  });
  nb::class_<SplitStep>(core, "SplitStep")
      .def("__init__",
           [](SplitStep* self, const nb::list& layers, const Device& device, const OperandEntries& parameters,
              const OperandEntries& outputs, const std::vector<std::string>& frozen) {
             const auto network = network_of(layers);
             const nb::gil_scoped_release released;
             std::vector<std::string> names;
             for (const auto& output : outputs) names.push_back(std::get<0>(output));
             network->set_outputs(names);
             network->build({1, 1}, device);
             for (const std::string& name : frozen) network->freeze(name);
             new (self) SplitStep(*network, operands_of(parameters), operands_of(outputs));
           })
      .def_prop_ro("arena_bytes", &SplitStep::arena_bytes)
      .def_ro_static("alignment", &SplitStep::kArenaAlignment)
      .def("forward", run_pass<&SplitStep::forward>, arg(), arg(), arg().none())
      .def("backward", run_pass<&SplitStep::backward>, arg(), arg(), arg().none());
}

}  // namespace tarn::python
