#pragma once

#include "tarn/processes.hpp"

namespace tarn {

/// What the module `libtarn_mpi.so` provides.
struct MpiEntry {
  /// Starts MPI, unless the program has, and returns all its processes. For one call only.
  std::shared_ptr<ProcessGroup> (*join)();
};

}  // namespace tarn
