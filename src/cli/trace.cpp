#include <fmt/core.h>

#include <algorithm>

#include "cli/workload.hpp"
#include "system/paths.hpp"

namespace tarn::cli {
namespace {

/// The tensors of `--batch`, checked against the model.
class Batch {
 public:
  Batch(std::filesystem::path path, const Network& network) : path_(std::move(path)), file_(read_safetensors(path_)) {
    if (!has("input")) fail("has no tensor \"input\"");
    const Shape& shape = file_.arrays["input"].shape();
    rows_ = std::max<int64_t>(shape.batch(), 1);
    output_ = network.output_shape().with(0, rows_);
    take("input", network.sample_shape().batched(rows_), DType::Float32);
  }

  bool has(const std::string& name) const {
    if (const auto unread = file_.unread.find(name); unread != file_.unread.end()) {
      fail(fmt::format("tensor \"{}\": the element type {} is not supported", name, unread->second));
    }
    return file_.arrays.contains(name);
  }
  const Array& input() const { return file_.arrays.at("input"); }
  const Array& grad_output() { return take("grad_output", output_, DType::Float32); }

  const Array& target(const Loss& loss) {
    const Array& target =
        take("target", loss.target_shape(output_), loss.takes_classes() ? DType::Int32 : DType::Float32);
    if (!loss.takes_classes()) return target;
    for (int64_t index = 0; const int32_t label : target.values<int32_t>()) {
      if ((label < 0 || label >= output_.channels()) && ignored_class(loss.options()) != label) {
        fail(fmt::format("target {} in row {} is no class from 0 to {}", label, index / output_.positions(),
                         output_.channels() - 1));
      }
      ++index;
    }
    return target;
  }

  [[noreturn]] void fail(std::string_view message) const {
    throw Error(fmt::format("{}: {}", path_text(path_), message));
  }

 private:
  const Array& take(const std::string& name, const Shape& shape, DType dtype) {
    if (!has(name)) fail(fmt::format("has no tensor \"{}\"", name));
    Array& array = file_.arrays[name];
    if (array.shape() != shape || is_floating(array.dtype()) != is_floating(dtype)) {
      fail(fmt::format("\"{}\" must be {} {}, got {} {}", name, is_floating(dtype) ? "float32" : "int64", shape.str(),
                       name_of(array.dtype()), array.shape().str()));
    }
    if (array.dtype() != dtype) array = array.as(dtype);
    return array;
  }

  std::filesystem::path path_;
  TensorFile file_;
  int64_t rows_ = 0;
  Shape output_;
};

/// Records `body`, runs it once and reads what it returned.
TensorFile run_once(const Device& device, const std::function<NamedTensors()>& body) {
  NamedTensors named;
  Step step(device, [&] { return (named = body()).tensors(); });
  step.run();
  TensorFile file;
  for (size_t i = 0; const std::string& name : named.names()) {
    const Tensor& result = step.outputs()[i++];
    file.arrays[name] = result.window() != nullptr ? mask_indices(result) : result.read();
  }
  return file;
}

NamedTensors named_outputs(const Network& network, const Tensors& outputs) {
  NamedTensors named{{"output", outputs.front()}};
  for (size_t i = 1; i < outputs.size(); ++i) named.add("output." + network.output_names()[i], outputs[i]);
  return named;
}

TensorFile trace_inference(const Learner& model, const Batch& batch) {
  const Tensor input(model.network().device(), batch.input());
  return run_once(model.network().device(), [&] {
    return named_outputs(model.network(), model.network().forward_all({input}, Mode::Inference));
  });
}

TensorFile trace_gradients(const Learner& model, Batch& batch) {
  if (batch.has("target") == batch.has("grad_output")) batch.fail(R"(needs either "target" or "grad_output")");
  Network& network = model.network();
  const Tensor input(model.network().device(), batch.input());
  const Loss function(model.network().device(), read_loss(model.info().config));
  const Tensor given(model.network().device(), batch.has("target") ? batch.target(function) : batch.grad_output());
  return run_once(model.network().device(), [&] {
    network.clear_grads();
    const Tensors outputs = network.forward_all({input});
    NamedTensors results = named_outputs(network, outputs);
    for (size_t i = 0; i < network.size(); ++i) {
      const auto* pool = dynamic_cast<const MaxPool*>(&network.layer(i));
      if (pool != nullptr && pool->name() == network.wiring(i).name && pool->name() != std::to_string(i))
        results.add(pool->name() + ".indices", pool->mask());
    }
    const auto loss = [&] {
      Tensor total = total_loss(network, outputs, [&](const Tensor& output) { return function.value(output, given); });
      results.add("loss", total);
      return total;
    };
    const Tensor of_input = network.backward_from(batch.has("target") ? grad(outputs, loss) : Tensors{given}).front();
    if (of_input) results.add("grad.input", of_input);
    for (const auto& [name, parameter] : network.parameters()) {
      if (parameter->grad) results.add("grad." + name, parameter->grad);
    }
    return results;
  });
}

/// Writes as many rows of `all` as `tensor` has, from `first` on and wrapping around.
void write_rows(const Tensor& tensor, const Array& all, int64_t first) {
  Array rows(all.shape().with(0, tensor.shape().batch()), all.dtype());
  for (int64_t row = 0; row < rows.shape().batch(); ++row)
    rows.set_row(row, all.row((first + row) % all.shape().batch()));
  tensor.write(Array(tensor.shape(), rows.dtype(), rows.bytes()));  // a step takes its samples flat
}

TensorFile trace_steps(const Learner& model, Batch& batch, int64_t steps) {
  Training training(model);
  const Array& target = batch.target(training.loss);
  const Tensor losses = Tensor::empty(model.network().device(), {steps});
  for (int64_t step = 0; step < steps; ++step) {
    write_rows(training.step.input(), batch.input(), step * training.options.batch_size);
    write_rows(training.step.target(), target, step * training.options.batch_size);
    training.step.run();
    losses.rows(step, 1).copy_from(training.step.loss());
  }
  TensorFile file = weights_of(model.network());
  file.arrays["losses"] = losses.read();
  return file;
}

}  // namespace

void trace(const Arguments& arguments) {
  std::vector<std::filesystem::path> inputs = arguments.configs;
  inputs.insert(inputs.end(), {arguments.batch, find_model(arguments.weights)});
  check_may_write(arguments.out, FileKind::Safetensors, inputs, arguments.config());
  const Learner model(arguments.config());
  if (!arguments.weights.empty()) load_weights(model.network(), arguments.weights);
  Batch batch(arguments.batch, model.network());
  write_safetensors(arguments.out, arguments.eval        ? trace_inference(model, batch)
                                   : arguments.steps > 0 ? trace_steps(model, batch, arguments.steps)
                                                         : trace_gradients(model, batch));
}

}  // namespace tarn::cli
