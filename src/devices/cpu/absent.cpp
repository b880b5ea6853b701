// Takes the place of the CPU backend in a build without Highway.

#include "devices/backend_entry.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

[[noreturn]] void report_absence() { fail("this build has no cpu backend. Install Highway, and build again."); }

}  // namespace

const BackendEntry kCpuEntry{[](const DeviceOptions&) -> std::unique_ptr<Backend> { report_absence(); },
                             []() -> std::vector<FoundDevice> { report_absence(); }};

}  // namespace tarn
