#include "cli/commands.hpp"
#include "tarn/error.hpp"

namespace tarn::cli {

void export_model(const Arguments& /*arguments*/) { throw Error("export is not built yet"); }
void import_model(const Arguments& /*arguments*/) { throw Error("import is not built yet"); }

}  // namespace tarn::cli
