#include <doctest/doctest.h>
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include "support/devices.hpp"
#include "tarn/tarn.hpp"

namespace tarn::test {

TEST_CASE("views of one tensor may overlap in a copy") {
  const Tensor values(device(), Array({4, 2}, std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7}));
  values.rows(1, 3).copy_from(values.rows(0, 3));
  CHECK(values.to_vector() == std::vector<float>{0, 1, 0, 1, 2, 3, 4, 5});
  values.rows(0, 3).copy_from(values.rows(1, 3));
  CHECK(values.to_vector() == std::vector<float>{0, 1, 2, 3, 4, 5, 4, 5});
}

#ifndef _WIN32
TEST_CASE("a forked child gets a result or an Error from an inherited or a new device, and can drop it") {
  Device inherited = open_device(device_options());
  Tensor x = Tensor::full(inherited, {256, 256}, 1);
  REQUIRE(ops::matmul(x, x).to_vector().back() == 256);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    bool is_right = device_options().backend != "cpu";
    try {
      is_right = ops::matmul(x, x).to_vector().back() == 256;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no GPU driver outlives a fork
    }
    try {
      open_device(device_options());
    } catch (const Error& error) {
      is_right = is_right && std::string_view(error.what()).find("forked child") != std::string_view::npos;
    }
    x = {};
    inherited = {};
    _exit(is_right ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

}  // namespace tarn::test
