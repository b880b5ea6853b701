// Runs the models of ONNX's own test data.

#include <algorithm>
#include <cmath>

#include "formats/onnx/translation.hpp"
#include "onnx/support.hpp"
#include "tarn/pooling.hpp"

namespace tarn::test {
namespace {

namespace fs = std::filesystem;
using Arrays = std::vector<Array>;
using onnx::Ints;

Arrays read_arrays(const fs::path& folder, const std::string& kind) {
  Arrays arrays;
  for (fs::path path; fs::exists(path = folder / fmt::format("{}_{}.pb", kind, arrays.size()));) {
    arrays.push_back(onnx::parse_tensor(bytes_of(read_file(path))));
  }
  return arrays;
}

/// Calls `use` with the name, the model and the folder of each case.
template <class Use>
void for_each_case(Use use) {
  for (const char* group : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    for (const fs::path& folder : fs::directory_iterator(fs::path(TARN_ONNX_TESTDATA) / group)) {
      const std::string name = path_text(folder.filename()).substr(std::string_view("test_").size());
      INFO(path_text(folder));
      use(name, onnx::parse(bytes_of(read_file(folder / "model.onnx"))), folder / "test_data_set_0");
    }
  }
}

void check_equal(const Array& actual, const Array& expected, double tolerance) {
  REQUIRE(actual.shape() == expected.shape());
  REQUIRE(actual.dtype() == expected.dtype());
  CHECK(std::ranges::equal(actual.to_vector<double>(), expected.to_vector<double>(), [&](double a, double b) {
    return std::isnan(b) ? std::isnan(a) : std::abs(a - b) <= tolerance * (1 + std::abs(b));
  }));
}

bool pools(const onnx::Node& node) { return node.op.ends_with("Pool") || node.op == "MaxUnpool"; }

/// Imports a case, with all inputs but the first `kept` as its weights, and compares its outputs.
void run_imported(onnx::Model model, const fs::path& data, size_t kept = 1) {
  const Arrays inputs = read_arrays(data, "input");
  for (size_t i = kept; i < inputs.size(); ++i) model.initializers[model.inputs.at(i).name] = inputs[i];
  model.inputs.resize(std::min(model.inputs.size(), kept));
  const ImportedModel result = onnx::import_model(model, device(), {});
  // Sums of products differ with the order of adding; pooling is held to a tighter bound.
  const double tolerance = std::ranges::any_of(model.nodes, pools) ? 1e-6 : 1e-5;
  Tensors tensors;
  for (size_t i = 0; i < model.inputs.size(); ++i) tensors.emplace_back(device(), inputs.at(i));
  Tensors outputs;
  REQUIRE_NOTHROW(outputs = result.network->forward_all(tensors, Mode::Inference));
  const Arrays expected = read_arrays(data, "output");
  REQUIRE(outputs.size() == model.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    // An output gains the batch axis and the channels, if the graph has squeezed them away.
    Shape shape = expected[i].shape();
    if (inputs[0].shape().batch() == 1 && (shape.rank() == 0 || shape[0] != 1)) shape = shape.batched(1);
    if (shape.rank() == 1) shape = {shape[0], 1};
    check_equal(outputs[i].read(), Array(shape, expected[i].to_vector()), tolerance);
  }
}

/// The words of the error for each case that is refused.
std::map<std::string, std::string> listed_refusals() {
  const Setting list = parse_config(read_file(TARN_SOURCE_DIR "/tests/onnx/refused_cases.toml"), "refused_cases.toml");
  std::map<std::string, std::string> reasons;
  for (const auto& [reason, cases] : *list.get_if<Setting::Table>()) {
    for (const Setting& name : items_of(cases)) reasons[*name.get_if<std::string>()] = reason;
  }
  return reasons;
}

/// A node's attributes. Each is taken once, so that one which nothing reads is noticed.
struct Attributes {
  template <class T>
  T take(const std::string& name, const T& fallback) {
    const auto entry = left.extract(name);
    return entry ? std::get<T>(entry.mapped()) : fallback;
  }

  onnx::Attributes left;
};

WindowOptions window_of(Attributes& attributes) {
  WindowOptions options{.padding = Padding::same()};
  options.kernel_size.values = attributes.take("kernel_shape", Ints());
  const size_t rank = options.kernel_size.values.size();
  options.stride.values = attributes.take("strides", Ints(rank, 1));
  const Ints pads = attributes.take("pads", Ints(2 * rank, 0));
  for (size_t i = 0; i < rank; ++i) options.padding.axes.emplace_back(pads[i], pads[rank + i]);
  return options;
}

Array unpool(const WindowOptions& options, const Arrays& inputs) {
  const Tensor x(device(), inputs[0]);
  Shape smallest = x.shape();
  for (size_t i = 0; i < options.padding.axes.size(); ++i) {
    const int axis = static_cast<int>(i) + 2;
    const int64_t padded = (smallest[axis] - 1) * options.stride.values[i] + options.kernel_size.values[i];
    smallest = smallest.with(axis, padded - options.padding.axes[i].before - options.padding.axes[i].after);
  }
  // The indices count in the smallest input that gives `x`, even when a larger output shape is asked for.
  const TensorView mask = mask_from_indices(x, inputs[1], pooling_window(options, smallest), IndexConvention::Onnx);
  const Shape output = inputs.size() > 2 ? Shape(inputs[2].values<int64_t>()) : smallest;
  return max_unpool(x, mask.tensor().as_mask_of(std::make_shared<Window>(pooling_window(options, output)))).read();
}

/// Runs a pooling that is no model, since it takes bytes or indices or gives indices, through the pooling functions.
void run_function(const onnx::Model& model, const fs::path& data) {
  REQUIRE(model.nodes.size() == 1);
  const onnx::Node& node = model.nodes.front();
  const Arrays inputs = read_arrays(data, "input");
  const Arrays expected = read_arrays(data, "output");
  Attributes attributes{node.attributes};
  const WindowOptions window = window_of(attributes);
  if (node.op == "MaxUnpool") {
    check_equal(unpool(window, inputs), expected.at(0), 0);
  } else if (node.outputs.size() == 1) {
    check_equal(max_pool(Tensor(device(), inputs[0]), window).read(), expected.at(0), 0);
  } else {
    const bool by_column = attributes.take("storage_order", int64_t{0}) != 0;
    const auto [y, mask] = max_pool_with_mask(Tensor(device(), inputs[0]), window);
    check_equal(y.read(), expected.at(0), 0);
    check_equal(mask_indices(mask, by_column ? IndexConvention::OnnxColumnMajor : IndexConvention::Onnx),
                expected.at(1), 0);
  }
  CHECK(attributes.left.empty());
}

}  // namespace

TEST_SUITE_BEGIN("testdata");

TEST_CASE("each of ONNX's cases of supported operators passes, or is refused for the listed reason") {
  const auto is_layer = [](const onnx::Node& node) { return onnx::layer_operators().contains(node.op); };
  const auto is_known = [&](const onnx::Node& node) {
    return is_layer(node) || onnx::constant_operators().contains(node.op);
  };
  std::map<std::string, std::string> refusals = listed_refusals();
  int passed = 0;
  for_each_case([&](const std::string& name, const onnx::Model& model, const fs::path& data) {
    if (!std::ranges::all_of(model.nodes, is_known) || std::ranges::none_of(model.nodes, is_layer)) return;
    if (model.inputs.empty() || !model.inputs.front().is_float32 ||
        model.inputs.front().sizes.value_or(Ints()).size() < 2) {
      CHECK_FAILS("input", onnx::import_model(model, device(), {}));
      return;
    }
    std::string error = error_of([&] { run_imported(model, data); });
    if (contains(error, "from one sample of the batch")) error = error_of([&] { run_imported(model, data, 3); });
    if (contains(error, "(LayerNormalization): only its first output")) {
      onnx::Model plain = model;
      plain.outputs.resize(1);
      const std::string other = error_of([&] { run_imported(plain, data); });
      if (!other.empty()) error = other;
    }
    const auto reason = refusals.extract(name);
    const bool as_listed = reason ? contains(error, reason.mapped()) : error.empty();
    CHECK_MESSAGE(as_listed, name, ": ", error.empty() ? "is not refused" : error);
    passed += error.empty() ? 1 : 0;
  });
  for (const auto& [name, reason] : refusals) FAIL_CHECK("the list has ", name, ", which is no such case");
  MESSAGE(passed, " cases pass");
  CHECK(contains(read_file(TARN_SOURCE_DIR "/docs/reference/onnx.md"), fmt::format(" {} pass", passed)));
}

TEST_CASE("the operators that are computed on constants give ONNX's results") {
  int cases = 0;
  for_each_case([&](const std::string& /*name*/, onnx::Model model, const fs::path& data) {
    if (model.nodes.size() != 1 || !onnx::constant_operators().contains(model.nodes.front().op)) return;
    Arrays inputs;
    Arrays expected;
    // Some hold strings, sequences or integers of other widths.
    if (!error_of([&] { inputs = read_arrays(data, "input"), expected = read_arrays(data, "output"); }).empty()) return;
    if (inputs.size() != model.inputs.size() || model.opset < 7) return;
    if (inputs.size() != 2 && model.nodes.front().op.starts_with("M")) return;  // Max and Min of other than two
    for (size_t i = 0; i < inputs.size(); ++i) model.initializers[model.inputs[i].name] = inputs[i];
    model.inputs = {{"unused", Ints{1, 1}}};
    onnx::Translation translation(model, {});
    onnx::Call call(translation, model.nodes.front());
    check_equal(onnx::constant_operators().at(call.node.op)(call), expected.at(0), 1e-6);
    ++cases;
  });
  MESSAGE(cases, " cases");
  CHECK(cases >= 100);
}

TEST_CASE("all of ONNX's pooling and unpooling cases pass, as models or through the pooling functions") {
  int cases = 0;
  for_each_case([&](const std::string& /*name*/, const onnx::Model& model, const fs::path& data) {
    if (std::ranges::none_of(model.nodes, pools)) return;
    const bool is_model = model.inputs.size() == 1 && model.inputs.front().is_float32 && model.outputs.size() == 1;
    is_model ? run_imported(model, data) : run_function(model, data);
    ++cases;
  });
  CHECK(cases >= 50);  // as many as ONNX 1.12 has
}

TEST_SUITE_END();

}  // namespace tarn::test
