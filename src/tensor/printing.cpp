#include <ostream>

#include "tarn/tensor.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

constexpr int64_t kPrintedWhole = 1000;
constexpr int64_t kPrintedAtEachEnd = 3;

void print_lists(std::ostream& out, std::span<const double> values, const Shape& shape, int axis, bool shortens) {
  if (axis == shape.rank()) {
    out << values.front();
    return;
  }
  const int64_t size = shape[axis];
  const std::string comma = axis + 1 == shape.rank() ? ", " : ",\n" + std::string(to_size(axis + 1), ' ');
  out << '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) out << comma;
    if (shortens && i == kPrintedAtEachEnd && size > 2 * kPrintedAtEachEnd) {
      out << "..." << comma;
      i = size - kPrintedAtEachEnd;
    }
    const size_t each = values.size() / to_size(size);
    print_lists(out, values.subspan(to_size(i) * each, each), shape, axis + 1, shortens);
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << shape.str(); }

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor) return out << "no tensor";
  if (tensor.is_symbolic()) return out << "a recorded tensor of " << tensor.shape();
  print_lists(out, tensor.to_vector<double>(), tensor.shape(), 0, tensor.shape().elements() > kPrintedWhole);
  return out;
}

}  // namespace tarn
