#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "tarn/ops.hpp"

namespace tarn::check {

enum class Fill : uint8_t {
  /// Standard normal.
  Normal,
  /// Whole numbers from -3 to 3: windows have ties, and sums of products are exact in any order.
  Ties,
  /// As Ties, with minus infinity for the negative values and a few NaN.
  Special,
  /// Uniform in [0, 1).
  Unit,
  /// Like a scanned page: 0.9, with a few of 0.1. The errors of a long sum of these do not cancel.
  Page,
};

/// Gives a case its inputs, with the same values on every device.
class Inputs {
 public:
  virtual ~Inputs() = default;
  virtual Tensor of(const Array& values) = 0;
  /// Seeded random values.
  std::vector<double> draw(int64_t count, Fill fill);
  /// The same, times `scale`, plus `shift`.
  Tensor random(const Shape& shape, Fill fill = Fill::Normal, DType dtype = DType::Float32, double scale = 1,
                double shift = 0);

 private:
  uint64_t draws_ = 0;
};

class DeviceInputs : public Inputs {
 public:
  explicit DeviceInputs(Device device) : device_(std::move(device)) {}
  Tensor of(const Array& values) override { return made.emplace_back(device_, values); }

  Tensors made;

 private:
  Device device_;
};

/// What replaces a case's tolerance where one of its kernels rounds the factors of its products.
constexpr double kRoundedTolerance = 2e-3;

enum class Measure : uint8_t {
  /// The largest error, as a share of the result's largest value.
  Largest,
  /// The norm of each sample's error, as a share of its own norm. A sample that should have a NaN or an infinity must
  /// have one in each such place, and may have more.
  EachSample,
};

/// A few operations whose results, and whose inputs afterwards, must equal the reference's.
struct Case {
  std::string name;
  std::function<Tensors(Inputs&)> body;
  /// The error allowed in a floating-point result. Integers must be equal.
  double tolerance = 2e-5;
  Measure measure = Measure::Largest;
  /// Whether the results after the first depend on which value wins a comparison, which rounded products may change.
  bool follows_winners = false;
};

using Cases = std::vector<Case>;

void add_convolution_cases(Cases& cases);
void add_pooling_cases(Cases& cases);
void add_elementwise_cases(Cases& cases);
void add_axis_cases(Cases& cases);
void add_scale_cases(Cases& cases);
void add_long_sum_cases(Cases& cases);

/// Runs one case on `device` and on `reference`, and returns the first difference, or nothing.
std::string run_case(const Case& test, const Device& device, const Device& reference);

}  // namespace tarn::check
