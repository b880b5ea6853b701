#include <doctest/doctest.h>

#include <cstdlib>

#include "support/devices.hpp"

namespace tarn::test {

// TARN_CASES picks the cases whose names contain it.
TEST_CASE("the operation table agrees with the reference") {
  const char* filter = std::getenv("TARN_CASES");
  const auto results = check_device(device(), filter != nullptr ? filter : "");
  REQUIRE_FALSE(results.empty());
  for (const CheckResult& result : results) CHECK_MESSAGE(result.fault.empty(), result.name, ": ", result.fault);
}

}  // namespace tarn::test
