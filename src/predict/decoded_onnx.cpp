// An ONNX graph that does all that prediction does: the letterbox, the model, and its task's decoding.
#include "formats/onnx/formulas.hpp"
#include "predict/predictor_state.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

using onnx::Formula;

/// The matrix of `filter_taps`, with rows of zeros up to `frame`. ONNX's own Resize has no such filter in this opset.
Formula resizing_matrix(const Formula& given, const Formula& scaled, int64_t frame, Filter filter) {
  const Formula step = given / scaled;
  const Formula rows = given.number(static_cast<double>(frame)).range().reshaped({-1, 1});
  const Formula x = (given.range() + 0.5 - (rows + 0.5) * step)("Abs") / step("Max", {given.number(1)});
  const Formula weights =
      filter == Filter::Bilinear
          ? (x.number(1) - x)("Relu")
          : (x < 1)("Where", {(x * 1.5 - 2.5) * x * x + 1, (((x * -0.5 + 2.5) * x - 4) * x + 2) * (x < 2).as_float()});
  return (rows < scaled)("Where", {weights / weights.sum({1}), x.number(0)});
}

}  // namespace

std::vector<std::byte> Predictor::State::to_decoded_onnx() const {
  onnx::require_library();
  const Shape& frame = job.spec.input;
  const std::string last = model->network->final_type();
  if (job.spec.type.sizing != Sizing::Letterbox || last == "softmax" || last == "sigmoid")
    fail(R"(only boxes and points are decoded in ONNX, from logits, but the task is "{}")", job.spec.type.name);
  onnx::Model file = onnx::model_of(job.network, model->info, true);

  onnx::Writer before("tarn/letterbox");
  const Formula image(before, "image");
  const Formula given = image("Shape")("Gather", {image.list({3, 2})}).as_float();
  const Formula room = image.constant({2}, {static_cast<float>(frame[2]), static_cast<float>(frame[1])});
  const Formula covered = (given * (room / given)("ReduceMin") + 0.5)("Floor")("Max", {image.number(1)});
  const auto along = [&](int64_t axis) {
    return resizing_matrix(given.slice(0, axis, axis + 1), covered.slice(0, axis, axis + 1),
                           frame[2 - static_cast<int>(axis)], filter_of(options));
  };
  const Formula down = along(1);
  Formula fitted = down("MatMul", {image})("MatMul", {along(0).transposed({1, 0})});
  if (options.units == std::vector<std::string>{"8-bit"})
    fitted = (fitted * 255 + 0.5)("Floor").clamped(image.number(0), image.number(255)) / 255;
  before.nodes().back().outputs = {file.inputs.front().name};

  onnx::Writer after("tarn/decode");
  onnx::Decoding decoding{{after, "output"}, {after, given.name}, {after, covered.name}};
  job.task->decode_in_onnx(decoding);
  file.nodes.insert(file.nodes.begin(), before.nodes().begin(), before.nodes().end());
  file.nodes.insert(file.nodes.end(), after.nodes().begin(), after.nodes().end());
  file.inputs = {{image.name, onnx::Ints{1, frame[0], onnx::Endpoint::kOpen, onnx::Endpoint::kOpen}}};
  file.outputs.clear();
  for (const auto& [endpoint, value] : decoding.results) {
    file.nodes.push_back({"Identity", {}, {value.name}, {endpoint.name}, {}, {}});
    file.outputs.push_back(endpoint);
  }
  return onnx::serialize(file);
}

}  // namespace tarn
