#include "tarn/processes.hpp"

#include "config/launch.hpp"
#include "system/modules.hpp"
#include "train/mpi/entry.hpp"

namespace tarn {
namespace {

class SingleProcess : public ProcessGroup {
 public:
  int64_t rank() const override { return 0; }
  int64_t size() const override { return 1; }
  void sum(std::span<double> /*values*/) override {}
  void start_sum(std::span<float> /*values*/) override {}
  void finish_sums() override {}
  void broadcast(std::span<std::byte> /*bytes*/) override {}
};

}  // namespace

std::shared_ptr<ProcessGroup> single_process() { return std::make_shared<SingleProcess>(); }

std::shared_ptr<ProcessGroup> launched_processes() {
  if (read_launch().processes == 1) return single_process();
  static const std::shared_ptr<ProcessGroup> world = static_cast<const MpiEntry*>(load_module("mpi"))->join();
  return world;
}

}  // namespace tarn
