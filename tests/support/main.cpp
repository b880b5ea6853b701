#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>
#include <span>

#include "support/devices.hpp"
#include "tarn/error.hpp"

namespace tarn::test {
namespace {

constexpr int kSkipped = 77;

DeviceOptions chosen_options;
Device chosen_device;

}  // namespace

const DeviceOptions& device_options() { return chosen_options; }
const Device& device() { return chosen_device; }

const Device& reference() {
  static const Device device = open_device(DeviceOptions{.backend = "reference"});
  return device;
}

}  // namespace tarn::test

int main(int argc, char** argv) {
  using namespace tarn;
  constexpr std::string_view kFlag = "--set=";
  std::vector<std::string> settings;
  for (const std::string_view argument : std::span(argv, static_cast<size_t>(argc))) {
    if (argument.starts_with(kFlag)) settings.emplace_back(argument.substr(kFlag.size()));
  }
  test::chosen_options = read_options<DeviceOptions>(load_config({}, settings)["device"], "[device]");
  for (const FoundDevice& found : find_devices(test::chosen_options.backend)) {
    if (found.problem.empty()) continue;
    std::cout << "skipped: " << found.problem << '\n';
    return test::kSkipped;
  }
  test::chosen_device = open_device(test::chosen_options);
  std::cout << "device: " << test::chosen_device.description() << '\n';
  const int status = doctest::Context(argc, argv).run();
  test::chosen_device = {};  // before the driver's own exit handlers
  return status;
}
