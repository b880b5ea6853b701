#include <doctest/doctest.h>
#include <mpi.h>

#include <future>

#include "system/modules.hpp"
#include "tarn/error.hpp"
#include "train/mpi/entry.hpp"

namespace tarn::test {

TEST_CASE("where the program started MPI for one thread, only that thread may use the processes") {
  int granted = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &granted);
  REQUIRE(granted == MPI_THREAD_FUNNELED);
  const auto processes = static_cast<const MpiEntry*>(load_module("mpi"))->join();
  double value = 3;
  const auto sum = [&] { processes->sum({&value, 1}); };
  sum();
  CHECK(value == 3);
  CHECK_THROWS_WITH_AS(std::async(std::launch::async, sum).get(), doctest::Contains("MPI_THREAD_SERIALIZED"), Error);
  MPI_Finalize();
}

}  // namespace tarn::test
