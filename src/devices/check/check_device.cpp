#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "devices/check/cases.hpp"
#include "graph/backend.hpp"
#include "graph/random.hpp"
#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "system/parallel.hpp"
#include "tarn/devices.hpp"
#include "tensor/fail.hpp"

namespace tarn::check {
namespace {

/// A multiple of every device's alignment.
constexpr size_t kGuardBytes = 1024;
/// NaN as a float of any width.
constexpr std::byte kPoison{0xff};

/// A poisoned buffer with a poisoned guard on either side.
class GuardedBuffer {
 public:
  GuardedBuffer(const Device& device, size_t bytes)
      : storage_(allocate_storage(device, bytes + 2 * kGuardBytes)), bytes_(bytes) {
    device.memory().upload({storage_->base}, std::vector(bytes + 2 * kGuardBytes, kPoison));
  }

  Address address() const { return {storage_->base, kGuardBytes}; }

  bool guards_intact() const {
    std::vector<std::byte> guard(kGuardBytes);
    return std::ranges::all_of(std::array{size_t{0}, kGuardBytes + bytes_}, [&](size_t offset) {
      storage_->owner->download(guard, {storage_->base, offset});
      return guard == std::vector(kGuardBytes, kPoison);
    });
  }

 private:
  std::shared_ptr<Storage> storage_;
  size_t bytes_;
};

struct Outcome {
  /// The results of a case, followed by its inputs.
  std::vector<Array> arrays;
  size_t results;
  bool rounds;
};

/// One run in guarded memory.
Outcome run_guarded(const Case& test, const Device& device) {
  Graph graph;
  DeviceInputs inputs(device);
  Tensors results;
  Tensors bound;
  {
    Recorder recorder(graph, device);
    recorder.will_run = true;
    for (const Tensor& result : test.body(inputs)) results.push_back(recorder.materialize(result));
    bound = recorder.bound();
  }
  drop_dead_work(graph);
  const auto plan = backend_of(device).plan(std::move(graph));

  std::vector<GuardedBuffer> buffers;
  std::vector<Address> addresses;
  for (const Tensor& tensor : bound) {
    addresses.push_back(buffers.emplace_back(device, tensor.bytes()).address());
    if (std::ranges::any_of(inputs.made, [&](const Tensor& input) { return input.is(tensor); })) {
      device.memory().copy(addresses.back(), tensor.address(), tensor.bytes());
    }
  }
  plan->run({addresses, buffers.emplace_back(device, plan->arena_bytes()).address()});
  if (!std::ranges::all_of(buffers, &GuardedBuffer::guards_intact)) fail("a kernel wrote outside its buffer");
  for (size_t i = 0; i < bound.size(); ++i) device.memory().copy(bound[i].address(), addresses[i], bound[i].bytes());

  results.insert(results.end(), inputs.made.begin(), inputs.made.end());
  std::vector<Array> arrays;
  for (const Tensor& result : results) arrays.push_back(result.read());
  return {arrays, arrays.size() - inputs.made.size(), std::ranges::any_of(plan->kernels(), &KernelInfo::rounds)};
}

std::string first_difference(const Array& got, const Array& expected, double tolerance) {
  const auto values = got.to_vector<double>();
  const auto wanted = expected.to_vector<double>();
  double largest = 0;
  for (const double value : wanted) largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
  const double allowed = is_floating(expected.dtype()) ? tolerance * largest : 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const bool same = values[i] == wanted[i] || (std::isnan(values[i]) && std::isnan(wanted[i]));
    if (!same && !(std::abs(values[i] - wanted[i]) <= allowed)) {
      return fmt::format("element {} of {} is {}, expected {}", i, got.shape().str(), values[i], wanted[i]);
    }
  }
  return {};
}

std::string first_different_sample(const Array& got, const Array& expected, double tolerance) {
  const auto values = got.to_vector<double>();
  const auto wanted = expected.to_vector<double>();
  const size_t length = wanted.size() / static_cast<size_t>(expected.shape().batch());
  for (size_t first = 0; first < wanted.size(); first += length) {
    double error = 0;
    double size = 0;
    for (size_t i = first; i < first + length; ++i) {
      if (!std::isfinite(wanted[i]) && std::isfinite(values[i]))
        return fmt::format("element {} of {} is {}, expected {}", i, got.shape().str(), values[i], wanted[i]);
      error += (values[i] - wanted[i]) * (values[i] - wanted[i]);
      size += wanted[i] * wanted[i];
    }
    if (std::isfinite(size) && !(error <= tolerance * tolerance * size)) {
      return fmt::format("sample {} of {} has a relative error of {:.2g}", first / length, got.shape().str(),
                         std::sqrt(error / size));
    }
  }
  return {};
}

double value_for(Fill fill, double first, double second) {
  const double whole = std::floor(first * 7) - 3;
  switch (fill) {
    case Fill::Normal: return std::sqrt(-2 * std::log(1 - first)) * std::cos(2 * std::numbers::pi * second);
    case Fill::Ties: return whole;
    case Fill::Special:
      if (second < 0.05) return std::numeric_limits<double>::quiet_NaN();
      return whole <= 0 ? -std::numeric_limits<double>::infinity() : whole;
    case Fill::Page: return first < 0.05 ? 0.1 : 0.9;
    default: return first;
  }
}

}  // namespace

std::vector<double> Inputs::draw(int64_t count, Fill fill) {
  const random::Stream stream = random::stream(random::derive(0, draws_++), 0, 0);
  std::vector<double> values(static_cast<size_t>(count));
  for (uint32_t element = 0; double& value : values) {
    value = value_for(fill, random::uniform(stream, element), random::uniform(stream, element + 1));
    element += 2;
  }
  return values;
}

Tensor Inputs::random(const Shape& shape, Fill fill, DType dtype, double scale, double shift) {
  std::vector<double> values = draw(shape.elements(), fill);
  for (double& value : values) value = value * scale + shift;
  return of(Array(shape, values).as(dtype));
}

std::string run_case(const Case& test, const Device& device, const Device& reference) {
  try {
    const std::vector<Array> expected = run_guarded(test, reference).arrays;
    const auto [got, results, rounds] = run_guarded(test, device);
    const auto compare = test.measure == Measure::Largest ? first_difference : first_different_sample;
    for (size_t i = 0; i < expected.size(); ++i) {
      const bool is_rounded = rounds && i < results;
      if (is_rounded && test.follows_winners && i > 0) continue;
      const std::string difference = compare(got[i], expected[i], is_rounded ? kRoundedTolerance : test.tolerance);
      if (!difference.empty()) return fmt::format("tensor {}: {}", i, difference);
    }
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace tarn::check

std::vector<tarn::CheckResult> tarn::check_device(const Device& device, const std::string& filter) {
  check::Cases cases;
  check::add_elementwise_cases(cases);
  check::add_axis_cases(cases);
  check::add_pooling_cases(cases);
  check::add_convolution_cases(cases);
  check::add_scale_cases(cases);
  check::add_long_sum_cases(cases);
  const Device reference = open_device(DeviceOptions{.backend = "reference"});
  std::erase_if(cases, [&](const check::Case& test) { return test.name.find(filter) == std::string::npos; });
  std::vector<CheckResult> results(cases.size());
  // Most of the time goes into compiling kernels.
  for_each_in_parallel(cases.size(), [&](size_t i) {
    results[i] = {cases[i].name, check::run_case(cases[i], device, reference)};
  });
  return results;
}
