#include "config/launch.hpp"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "system/paths.hpp"

namespace tarn {
namespace {

int64_t first_number(std::initializer_list<const char*> names, int64_t least) {
  for (const char* name : names) {
    if (const auto text = environment_variable(name))
      return std::max<int64_t>(std::strtol(text->c_str(), nullptr, 10), least);
  }
  return least;
}

}  // namespace

// Open MPI's names, then MPICH's, then Slurm's. Slurm's last one reads like "4(x2)".
Launch read_launch() {
  return {first_number({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}, 1),
          first_number({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}, 0),
          first_number({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}, 1)};
}

}  // namespace tarn
