// Runs under Oclgrind only, which CMakeLists.txt starts with its checks on and its reports going to a file.

#include <doctest/doctest.h>

#include <cstdlib>
#include <mutex>
#include <regex>
#include <set>

#include "devices/check/cases.hpp"
#include "devices/gpu/prepare.hpp"
#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "opencl/support.hpp"

namespace tarn::test {
namespace {

/// Oclgrind interprets, so these are small cases of the operation table.
const std::set<std::string> kCases{"map functions",
                                   "uniform",
                                   "reduce [3, 19, 9, 8]",
                                   "rearrange [3, 1, 9, 8]",
                                   "resample [3, 1, 9, 8]",
                                   "lookup [3, 19, 9, 8]",
                                   "cross_entropy over positions",
                                   "augment [24, 2, 3]",
                                   "map and sum on 7 channels",
                                   "batch_norm far from zero",
                                   "batch_norm on 17 channels",
                                   "softmax and loss on 17 channels",
                                   "reshape and concat on 7 channels",
                                   "max_pool 3 by 2, padded, ceil",
                                   "max_pool uneven and cropped, NaN and -inf",
                                   "avg_pool adaptive",
                                   "lp_pool uneven and cropped",
                                   "stochastic_pool uneven and cropped",
                                   "pool float16 2x2",
                                   "conv padding past the kernel",
                                   "conv stride 3 dilation 2",
                                   "conv depthwise",
                                   "conv depthwise doubling",
                                   "matmul 1x300x10",
                                   "matmul 5x17x3"};

std::string reports() {
  const char* log = std::getenv("OCLGRIND_LOG");
  REQUIRE(log != nullptr);
  return contents_of(log);
}

/// Notes which kernels are asked for.
class ListingCompiler : public gpu::Compiler {
 public:
  gpu::Dialect dialect() const override { return compiler().dialect(); }
  gpu::Tiles tiles() const override { return compiler().tiles(); }
  std::shared_ptr<gpu::Launcher> compile(const gpu::Source& source) override {
    const std::lock_guard lock(mutex_);
    names.insert(source.name);
    return compiler().compile(source);
  }

  std::set<std::string> names;

 private:
  std::mutex mutex_;
};

/// Oclgrind loses track of what is initialised in a buffer that the host writes in part, or that takes the place of a
/// freed one. So cases run here without guards and nothing is freed, while results and arena start out unwritten.
class Runner : public check::Inputs {
 public:
  Tensor of(const Array& values) override { return kept_.emplace_back(device(), values); }

  Tensor unwritten(size_t bytes) {
    return kept_.emplace_back(Tensor::empty(device(), {static_cast<int64_t>(bytes)}, DType::UInt8));
  }

  void run(const check::Case& test, gpu::Compiler& with) {
    Graph graph;
    std::vector<Address> addresses;
    {
      Recorder recorder(graph, device());
      for (const Tensor& result : test.body(*this)) kept_.push_back(recorder.materialize(result));
      for (const Tensor& tensor : recorder.bound()) addresses.push_back(kept_.emplace_back(tensor).address());
    }
    gpu::rewrite(graph, true);
    const auto prepare = [&](const Graph& whole, const Node& node) { return gpu::prepare(with, whole, node); };
    SerialPlan plan(backend_of(device()), std::move(graph), prepare, 256);
    plan.run({addresses, unwritten(plan.arena_bytes()).address()});
    device().synchronize();
  }

 private:
  Tensors kept_;
};

std::set<std::string> all_kernels() {
  std::set<std::string> names;
  const std::regex definition(R"(\nKERNEL (\w+)\()");
  for (const auto& file : std::filesystem::directory_iterator(TARN_SOURCE_DIR "/src/devices/gpu/kernels")) {
    const std::string text = contents_of(file);
    for (std::sregex_iterator match(text.begin(), text.end(), definition); match != std::sregex_iterator(); ++match) {
      names.insert((*match)[1]);
    }
  }
  return names;
}

}  // namespace

TEST_CASE("no kernel races, leaves its buffers or uses an unwritten value" * doctest::test_suite("oclgrind") *
          doctest::skip()) {
  check::Cases cases;
  check::add_elementwise_cases(cases);
  check::add_axis_cases(cases);
  check::add_pooling_cases(cases);
  check::add_convolution_cases(cases);
  std::erase_if(cases, [](const check::Case& test) { return !kCases.contains(test.name); });
  REQUIRE(cases.size() == kCases.size());

  Runner runner;
  ListingCompiler listing;
  for (const check::Case& test : cases) {
    runner.run(test, listing);
    REQUIRE_MESSAGE(reports().empty(), test.name, ": ", reports().substr(0, 2000));
  }
  if (listing.tiles() == gpu::Tiles::Gpu) listing.names.insert("pad");  // which only a CPU's products need
  for (const std::string& name : all_kernels()) CHECK_MESSAGE(listing.names.contains(name), "no case ran ", name);

  // The silence above means something only if faults are reported.
  launch(probe("y[0] = THREAD;", 2), runner.unwritten(4).address(), runner.unwritten(4).address());
  CHECK(reports().find("data race") != std::string::npos);
  launch(probe("y[0] = x[0];"), runner.unwritten(4).address(), runner.unwritten(4).address());
  CHECK(reports().find("Uninitialized value") != std::string::npos);
}

}  // namespace tarn::test
