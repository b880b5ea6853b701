// Takes the place of this folder in a build without oneDNN.

#include "devices/cpu/onednn/onednn.hpp"
#include "tensor/fail.hpp"

namespace tarn::cpu {

void require_onednn() { fail(R"(this build has no oneDNN, which device.kernels = "vendor" needs)"); }

bool add_onednn(const Node& /*node*/, TaskList& /*list*/) { return false; }

}  // namespace tarn::cpu
