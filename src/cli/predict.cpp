#include "cli/commands.hpp"
#include "tarn/error.hpp"

namespace tarn::cli {

void predict(const Arguments& /*arguments*/) { throw Error("predict is not built yet"); }

}  // namespace tarn::cli
