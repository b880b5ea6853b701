#pragma once

#include <cstdint>

namespace tarn {

/// What `mpirun` or `srun` says about this process through the environment.
struct Launch {
  int64_t processes = 1;
  /// Among the processes on this host.
  int64_t local_rank = 0;
  int64_t local_processes = 1;
};

Launch read_launch();

}  // namespace tarn
