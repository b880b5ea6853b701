#include "train/report.hpp"

namespace tarn {

void write_report(const std::filesystem::path& /*path*/, const Report& /*report*/) {}

}  // namespace tarn
