#include <cmath>

#include "devices/reference/kernels.hpp"
#include "graph/random.hpp"

namespace tarn::reference {
namespace {

double element_for(const Operand& input, const Shape& shape, int64_t i) {
  const int64_t channels = shape.channels();
  switch (broadcast_of(input.shape, shape)) {
    case Broadcast::Scalar: return input.data()[0];
    case Broadcast::Channel: return input.data()[i % channels];
    case Broadcast::SampleChannel: return input(i / (shape.positions() * channels), i % channels);
    case Broadcast::Position: return input.data()[i / channels];
    default: return input.data()[i];
  }
}

double apply(Opcode opcode, double a, double b, double c, double k) {
  const double leaked = k == 0 ? 0 : a * k;
  switch (opcode) {
    case Opcode::Add: return a + b;
    case Opcode::Subtract: return a - b;
    case Opcode::Multiply: return a * b;
    case Opcode::Divide: return a / b;
    case Opcode::Power: return std::pow(a, b);
    case Opcode::Less: return a < b ? 1 : 0;
    case Opcode::Equal: return a == b ? 1 : 0;
    case Opcode::Select: return a != 0 ? b : c;
    case Opcode::Abs: return std::abs(a);
    case Opcode::Sqrt: return std::sqrt(a);
    case Opcode::Exp: return std::exp(a);
    case Opcode::Log: return std::log(a);
    case Opcode::Tanh: return std::tanh(a);
    case Opcode::Erf: return std::erf(a);
    case Opcode::Sin: return std::sin(a);
    case Opcode::Cos: return std::cos(a);
    case Opcode::Floor: return std::floor(a);
    case Opcode::Sigmoid: return 1 / (1 + std::exp(-a));
    case Opcode::Softplus: return std::max(a, 0.0) + std::log1p(std::exp(-std::abs(a)));
    case Opcode::Clamp: return a < b ? b : (a > c ? c : a);
    case Opcode::Rectify: return a < 0 ? leaked : a;
    case Opcode::RectifyGrad: return b > 0 ? a : leaked;
    default: return k;
  }
}

/// Calls `use(output, element, value)` for each result of the program at each element.
template <class Use>
void evaluate(const Program& program, const Shape& shape, const Operands& in, Use use) {
  std::vector<double> values(program.code.size());
  for (int64_t element = 0; element < shape.elements(); ++element) {
    for (size_t i = 0; i < values.size(); ++i) {
      const auto& [opcode, operands, constant] = program.code[i];
      values[i] = opcode == Opcode::Input
                      ? element_for(in[operands[0]], shape, element)
                      : apply(opcode, values[operands[0]], values[operands[1]], values[operands[2]], constant);
    }
    for (size_t output = 0; output < program.results.size(); ++output) {
      use(output, element, values[program.results[output]]);
    }
  }
}

}  // namespace

void run(const op::Map& map, Operands& in, Operands& out) {
  evaluate(map.program, map.shape, in, [&](size_t output, int64_t i, double value) { out[output].data()[i] = value; });
}

void run(const op::Sum& sum, Operands& in, Operands& out) {
  for (Operand& total : out) total.setZero();
  evaluate(sum.program, sum.shape, in,
           [&](size_t output, int64_t i, double value) { out[output].data()[i % out[output].size()] += value; });
}

void run(const op::Uniform& uniform, Operands& in, Operands& out) {
  const int64_t positions = out[0].shape.positions();
  for (int64_t row = 0; row < out[0].rows(); ++row) {
    const random::Stream stream =
        random::stream(uniform.key, static_cast<int64_t>(in[0](0, 0)), uniform.first_sample + row / positions);
    for (int64_t channel = 0; channel < out[0].cols(); ++channel) {
      out[0](row, channel) = random::uniform(stream, static_cast<uint32_t>(channel * positions + row % positions));
    }
  }
}

void run(const op::Increment& /*increment*/, Operands& in, Operands& out) { out[0](0, 0) = in[0](0, 0) + 1; }

void run(const op::Rearrange& rearrange, Operands& in, Operands& out) {
  for (int64_t i = 0; i < out[0].size(); ++i) out[0].data()[i] = in[0].data()[element_at(rearrange.walk, i)];
}

void run(const op::Reduce& reduce, Operands& in, Operands& out) {
  const auto [outer, length, inner] = reduce.span;
  for (int64_t i = 0; i < outer * inner; ++i) {
    const auto values = Eigen::Map<Matrix>(in[0].data() + i / inner * length * inner, length, inner).col(i % inner);
    out[0].data()[i] = reduce.is_max ? values.maxCoeff<Eigen::PropagateNaN>() : values.sum();
  }
}

void run(const op::Resample& resample, Operands& in, Operands& out) {
  const auto [outer, length, inner] = span_of(in[resample.kX].shape, resample.axis);
  const int64_t size = out[0].shape[resample.axis];
  const auto entry = [&](size_t table, int64_t index) { return static_cast<int64_t>(in[table].data()[index]); };
  for (int64_t i = 0; i < out[0].size(); ++i) {
    const int64_t index = i / inner % size;
    const double* line = in[resample.kX].data() + i / inner / size * length * inner + i % inner;
    double& sum = out[0].data()[i] =
        entry(resample.kStarts, index) == entry(resample.kStarts, index + 1) ? resample.fill : 0;
    for (int64_t term = entry(resample.kStarts, index); term < entry(resample.kStarts, index + 1); ++term)
      sum += in[resample.kWeights].data()[term] * line[entry(resample.kSources, term) * inner];
  }
}

void run(const op::Lookup& lookup, Operands& in, Operands& out) {
  const int64_t rows = in[lookup.kTable].shape.batch();
  const int64_t width = in[lookup.kTable].size() / rows;
  for (int64_t i = 0; i < out[0].size(); ++i) {
    const int64_t row = op::row_of(in[lookup.kIndices].data()[i / width], rows);
    out[0].data()[i] = row < 0 ? NAN : in[lookup.kTable].data()[row * width + i % width];
  }
}

void run(const op::LookupGrad& lookup, Operands& in, Operands& out) {
  const int64_t rows = out[0].shape.batch();
  const int64_t width = out[0].size() / rows;
  out[0].setZero();
  for (int64_t i = 0; i < in[lookup.kGrad].size(); ++i) {
    const int64_t row = op::row_of(in[lookup.kIndices].data()[i / width], rows);
    if (row >= 0) out[0].data()[row * width + i % width] += in[lookup.kGrad].data()[i];
  }
}

void run(const op::Cast& /*cast*/, Operands& in, Operands& out) {
  out[0] = in[0].unaryExpr([](double x) -> double { return op::truncated(x); });
  if (out[0].dtype == DType::Float32) out[0] = in[0].cast<float>().cast<double>();
}

void run(const op::Concat& /*concat*/, Operands& in, Operands& out) {
  int64_t first = 0;
  for (const Operand& part : in) {
    out[0].middleCols(first, part.cols()) = part;
    first += part.cols();
  }
}

void run(const op::Slice& slice, Operands& in, Operands& out) { out[0] = in[0].middleCols(slice.first, out[0].cols()); }

void run(const op::Augment& augment, Operands& in, Operands& out) {
  const int64_t positions = out[0].shape.positions();
  for (int64_t row = 0; row < out[0].rows(); ++row) {
    const auto change = [&](int64_t number) {
      return static_cast<int64_t>(in[augment.kChanges](row / positions, number));
    };
    bool outside = false;
    bool in_hole = true;
    int64_t source = 0;
    for (int64_t axis = 0, pitch = positions; axis < 3; ++axis) {
      const int64_t size = augment.sizes[static_cast<size_t>(axis)];
      pitch /= size;
      const int64_t position = row / pitch % size;
      const int64_t from = position - change(axis);
      outside = outside || from < 0 || from >= size;
      in_hole = in_hole && position >= change(3 + axis) && position < change(6 + axis);
      source += pitch * (axis == 2 && change(9) != 0 ? size - 1 - from : from);
    }
    for (int64_t channel = 0; channel < out[0].cols(); ++channel) {
      out[0](row, channel) = outside || in_hole ? in[augment.kFill].data()[channel]
                                                : in[augment.kX](row / positions, channel * positions + source);
    }
  }
}

}  // namespace tarn::reference
