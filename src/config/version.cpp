#include "tarn/version.hpp"

namespace tarn {

std::string_view version() { return TARN_VERSION; }

}  // namespace tarn
