#include <doctest/doctest.h>

#include "support/devices.hpp"
#include "tarn/tensor.hpp"

namespace tarn::test {

TEST_CASE("views of one tensor may overlap in a copy") {
  const Tensor values(device(), Array({4, 2}, std::vector<float>{0, 1, 2, 3, 4, 5, 6, 7}));
  values.rows(1, 3).copy_from(values.rows(0, 3));
  CHECK(values.to_vector() == std::vector<float>{0, 1, 0, 1, 2, 3, 4, 5});
  values.rows(0, 3).copy_from(values.rows(1, 3));
  CHECK(values.to_vector() == std::vector<float>{0, 1, 2, 3, 4, 5, 4, 5});
}

}  // namespace tarn::test
