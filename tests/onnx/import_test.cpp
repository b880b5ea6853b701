// Graphs as other exporters write them, and the faults of a file.

#include <cmath>

#include "formats/onnx/writer.hpp"
#include "onnx/support.hpp"

namespace tarn::test {
namespace {

using namespace std::string_literals;
using onnx::Ints;

/// A graph on the input "x", whose output is that of its last node.
class Graph : public onnx::Writer {
 public:
  explicit Graph(Ints sizes = {onnx::Endpoint::kOpen, 4, 6, 6}) : Writer("") { model_.inputs = {{"x", sizes}}; }

  std::string weights(const std::string& name, const Shape& shape) {
    model_.initializers[name] = random_array(shape, model_.initializers.size());
    return name;
  }
  std::string conv(const std::string& x) { return add("Conv", {x, weights("conv.weight", {4, 4, 3, 3})}); }

  onnx::Model model(int64_t opset = 17) {
    model_.opset = opset;
    model_.nodes = nodes();
    model_.outputs = {{nodes().back().outputs.front(), {}}};
    return model_;
  }
  /// The lines of the imported layers.
  std::string layers() {
    const std::string toml = imported(model()).toml;
    const size_t start = toml.find("layers = [") + 10;
    return toml.substr(start, toml.rfind("\n]") - start);
  }

 private:
  onnx::Model model_;
};

/// A length-delimited field of a protobuf message, of fewer than 128 bytes.
std::string field(char number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} + content;
}

/// A model whose weights "w", of the shape [2, 2], lie in another file. Protobuf merges the appended graph into its
/// own.
std::string with_external_weights(const std::string& location, const std::string& offset) {
  Graph graph({1, 2});
  graph.add("Gemm", {"x", "w"}, {{"transB", int64_t{1}}});
  const std::vector<std::byte> bytes = onnx::serialize(graph.model());
  const std::string tensor = "\x08\x02\x08\x02\x10\x01\x70\x01" + field(8, "w") +
                             field(13, field(1, "location") + field(2, location)) +
                             field(13, field(1, "offset") + field(2, offset));
  return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size()) + field(7, field(5, tensor));
}

}  // namespace

TEST_CASE("a view with a computed batch size, MatMul and Add are a flatten and a linear layer") {
  Graph graph;
  const std::string batch = graph.add("Gather", {graph.add("Shape", {"x"}), graph.constant(Array({}, Ints{0}))});
  const std::string sizes =
      graph.add("Concat", {graph.add("Unsqueeze", {batch, graph.list({0})}), graph.list({-1})}, {{"axis", int64_t{0}}});
  const std::string product = graph.add("MatMul", {graph.add("Reshape", {"x", sizes}), graph.weights("m", {144, 3})});
  graph.nodes().back().name = "/head/head.0/fc/MatMul";
  graph.add("Add", {graph.weights("b", {3}), product});
  CHECK(graph.layers() == R"(
  { type = "flatten" },
  { name = "head.0.fc", type = "linear", out_features = 3 },)");
}

TEST_CASE("a view that lists every element of the batch in order needs no layer of its own") {
  for (const int64_t batch : {onnx::Endpoint::kOpen, int64_t{1}, int64_t{3}}) {
    Graph graph({batch, 4, 1, 1});
    const auto whole = [&](int64_t value) { return graph.constant(Array({}, Ints{value})); };
    const std::string size = graph.add("Shape", {"x"}, {{"start", int64_t{0}}, {"end", int64_t{1}}});
    const std::string samples = graph.add("Range", {whole(0), graph.add("Squeeze", {size}), whole(1)});
    const std::string starts = graph.add("Unsqueeze", {graph.add("Mul", {samples, whole(4)}), graph.list({1})});
    graph.add("Gather",
              {graph.add("Reshape", {"x", graph.list({-1})}), graph.add("Add", {starts, graph.list({0, 1, 2, 3})})});
    CHECK(graph.layers() == "\n  { type = \"flatten\" },");
  }
}

TEST_CASE("a part of a sequence is a narrow layer") {
  const auto part = [](const Array& lengths, int64_t position) {
    Graph graph;
    const std::string parts = graph.add("SplitToSequence", {"x", graph.constant(lengths)}, {{"axis", int64_t{1}}});
    graph.add("SequenceAt", {parts, graph.constant(Array({}, Ints{position}))});
    return graph.layers();
  };
  CHECK(part(Array({}, Ints{3}), 1) == "\n  { type = \"narrow\", start = 3, length = 1 },");
  CHECK(part(Array({2}, Ints{1, 3}), -1) == "\n  { type = \"narrow\", start = 1, length = 3 },");
  CHECK_THROWS_WITH(part(Array({}, Ints{2}), 2), doctest::Contains("only 2 parts"));
}

TEST_CASE("a Pad joins the convolution or pooling after it only where that changes nothing") {
  const auto padded = [](const std::string& op, double fill) {
    Graph graph;
    const std::string x = graph.add("Pad", {"x", graph.list({0, 0, 0, 1, 0, 0, 1, 1}), graph.number(fill)});
    op == "Conv" ? graph.conv(x) : graph.add(op, {x}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}});
    return graph.layers();
  };
  CHECK(padded("Conv", 0) == R"(
  { name = "conv", type = "conv", out_channels = 4, kernel_size = 3, padding = [[0, 1], 1], bias = false },)");
  CHECK(padded("AveragePool", 0) == "\n  { type = \"avg_pool\", kernel_size = 2, padding = [[0, 1], 1] },");
  CHECK(padded("MaxPool", -INFINITY) == "\n  { type = \"max_pool\", kernel_size = 2, padding = [[0, 1], 1] },");
  CHECK(padded("MaxPool", 0) == R"(
  { type = "pad", padding = [[0, 1], 1] },
  { type = "max_pool", kernel_size = 2 },)");
  CHECK(padded("Conv", 2).starts_with("\n  { type = \"pad\", padding = [[0, 1], 1], value = 2.0 },"));
}

TEST_CASE("a constant becomes a missing bias only if nothing else reads that layer, and otherwise does not train") {
  Graph plain;
  plain.conv("x");
  const Array input = random_array({2, 4, 6, 6});
  const std::vector<float> base = infer(*imported(plain.model()).network, input).to_vector();
  for (const bool read_twice : {false, true}) {
    Graph graph;
    const std::string y = graph.conv("x");
    const std::string shifted = graph.add("Add", {graph.add("Identity", {y}), graph.along(0, 3, std::vector(4, 3.F))});
    if (read_twice) graph.add("Add", {shifted, y});
    std::vector<float> expected = base;
    for (float& value : expected) value = value * (read_twice ? 2.F : 1.F) + 3;
    const ImportedModel model = imported(graph.model());
    CHECK(model.network->size() == (read_twice ? 4 : 1));
    CHECK(model.network->parameters().at(1).parameter->frozen == read_twice);
    CHECK(relative_error(infer(*model.network, input), Array({2, 4, 4, 4}, expected)) < 1e-5);
  }
}

TEST_CASE("a graph with its channels last is computed with them first") {
  Graph graph({onnx::Endpoint::kOpen, 6, 6, 4});
  const std::string y = graph.conv(graph.add("Transpose", {"x"}, {{"perm", Ints{0, 3, 1, 2}}}));
  const std::string active = graph.add("Relu", {graph.add("Transpose", {y}, {{"perm", Ints{0, 2, 3, 1}}})});
  graph.add("ReduceMean", {active}, {{"axes", Ints{1, 2}}, {"keepdims", int64_t{0}}});
  CHECK(contains(imported(graph.model()).notes.at(0), "the model takes them first, as [4, 6, 6]"));
  CHECK(graph.layers() == R"(
  { name = "conv", type = "conv", out_channels = 4, kernel_size = 3, bias = false },
  { type = "relu" },
  { type = "avg_pool", output_size = 1 },
  { type = "flatten" },)");
}

TEST_CASE("an expanded gate is left for mul to spread") {
  Graph graph;
  const std::string means = graph.add("ReduceMean", {"x"}, {{"axes", Ints{-1, 2}}, {"keepdims", int64_t{0}}});
  const std::string gate = graph.reshape(graph.add("Tanh", {means}), {-1, 4, 1, 1});
  graph.add("Mul", {"x", graph.add("Expand", {gate, graph.add("Shape", {"x"})})});
  CHECK(graph.layers() == R"(
  { type = "avg_pool", output_size = 1 },
  { name = "tanh1", type = "tanh" },
  { type = "mul", inputs = ["input", "tanh1"] },)");
}

TEST_CASE("what is not supported is named, even if the output does not need it") {
  const auto with = [](const std::string& op, const onnx::Attributes& attributes = {}) {
    Graph graph;
    graph.add(op, {"x"}, attributes);
    graph.add("Relu", {"x"});
    return graph.layers();
  };
  CHECK_FAILS("node \"/LSTM_0\" (LSTM): the operator is not supported", with("LSTM"));
  CHECK_FAILS("(Ceil): the operator is supported only on constants", with("Ceil"));
  CHECK_FAILS("(Relu): the attribute slope is not supported", with("Relu", {{"slope", 1.F}}));
  CHECK_FAILS("the attribute alpha has the wrong type", with("LeakyRelu", {{"alpha", "one"s}}));
  CHECK_FAILS("(Softmax): works along the batch", with("Softmax", {{"axis", int64_t{0}}}));
  CHECK_FAILS("(Conv): its input 1 is missing", with("Conv"));
}

TEST_CASE("weights that follow from constants are computed") {
  const auto weights = [](const std::string& op, const onnx::Attributes& attributes, const Array& other = {}) {
    Graph graph({1, 2});
    std::vector operands{graph.constant(Array({2, 2}, std::vector{3.F, -4.F, 0.F, 2.F}))};
    if (op == "MatMul") operands.push_back(graph.constant(other));
    const std::string computed = graph.add(op, operands, attributes);
    graph.add("Gemm", {"x", graph.reshape(computed, {-1, 2})}, {{"transB", int64_t{1}}});
    return weights_of(*imported(graph.model()).network).arrays.begin()->second.to_vector();
  };
  CHECK(weights("ReduceL2", {{"axes", Ints{1}}}) == std::vector<float>{5, 2});
  CHECK(weights("ReduceMean", {{"axes", Ints{-2}}, {"keepdims", int64_t{0}}}) == std::vector<float>{1.5, -1});
  CHECK(weights("Sign", {}) == std::vector<float>{1, -1, 0, 1});
  CHECK(weights("MatMul", {}, Array({2}, std::vector{1.F, 2.F})) == std::vector<float>{-5, 4});
  CHECK(weights("MatMul", {}, Array({2, 2}, std::vector{1.F, 2.F, 0.F, 1.F})) == std::vector<float>{3, 2, 0, 2});
  CHECK_FAILS("cannot multiply", weights("MatMul", {}, Array({3}, DType::Float32)));
}

TEST_CASE("Pow takes negative bases, and ReduceL2 gives zeros no gradient") {
  Graph power({1, 3});
  power.add("Pow", {"x", power.along(0, 1, {1, 2, 3})});
  const Array powers = infer(*imported(power.model()).network, Array({1, 3}, std::vector(3, -2.F)));
  CHECK(relative_error(powers, Array({1, 3}, std::vector{-2.F, 4.F, -8.F})) < 1e-6);

  Graph norm({1, 3});
  norm.add("ReduceL2", {"x"}, {{"axes", Ints{1}}});
  const ImportedModel model = imported(norm.model());
  CHECK(model.network->forward(Tensor::full(device(), {1, 3}, 0), Mode::Training).item() == 0);
  CHECK(model.network->backward(Tensor::full(device(), {1, 1}, 1)).read().to_vector() == std::vector<float>(3));
}

TEST_CASE("a Resize is refused where runtimes keep different entries") {
  const auto resized = [](float scale) {
    Graph graph({1, 1, 6});
    graph.add("Resize", {"x", graph.along(0, 1, {1, 1, scale})});
    return infer(*imported(graph.model(10)).network, Array({1, 1, 6}, std::vector<float>{0, 1, 2, 3, 4, 5}))
        .to_vector();
  };
  CHECK(resized(0.5) == std::vector<float>{0, 2, 4});
  CHECK_FAILS("(Resize): runtimes disagree", resized(0.6F));
  CHECK_FAILS("which changes no size", resized(1.1F));
}

TEST_CASE("an open input shape must be given") {
  Graph graph({-1, 3, -1, -1});
  graph.add("Relu", {"x"});
  CHECK_FAILS("is open. Give one sample's", imported(graph.model()));
  CHECK_FAILS("does not fit the input", imported(graph.model(), {{1, 8, 8}}));
  CHECK(imported(graph.model(), {{3, 8, 9}}).network->sample_shape() == Shape{3, 8, 9});
}

TEST_CASE("metadata that would spoil the model file is refused") {
  Graph graph;
  graph.add("Relu", {"x"});
  const auto with = [&](const std::string& key, const std::string& text) {
    onnx::Model model = graph.model();
    onnx::write_metadata({}, model);
    model.metadata[key] = text;
    return imported(model);
  };
  CHECK(with("tarn.loss", "{ type = 'mse' }").info.config["loss"]);
  CHECK_FAILS("std must be above 0", with("tarn.std", "[0]"));
  CHECK_FAILS("tarn.loss:1: must be a table", with("tarn.loss", "3"));
  CHECK_FAILS("tarn.loss:1: must be a table with plain keys", with("tarn.loss", "{ 'a.b' = 1 }"));
}

TEST_CASE("a small file cannot ask for much memory") {
  Graph graph;
  graph.add("Mul", {"x", graph.add("ConstantOfShape", {graph.list({2'000'000'000})})});
  CHECK_FAILS("(ConstantOfShape): needs 2000000000 more values", graph.layers());
  Graph wide;
  wide.add("Tile", {"x", wide.list({1, 100'000'000, 1, 1})});
  CHECK_FAILS("past the limit for a file of this size", wide.layers());
}

TEST_CASE("external weights are read, from within the model's folder only") {
  const TemporaryFolder folder;
  const std::vector<float> values{9, 1, 2, 3, 4};
  const std::string data(reinterpret_cast<const char*>(values.data()), sizeof(float) * values.size());
  folder.write("model/weights", data);
  folder.write("model2/weights", data);
  if (!kIsWindows) std::filesystem::create_symlink(folder / "model2/weights", folder / "model/link");
  const auto load = [&](const std::string& location, const std::string& offset = "4") {
    return import_onnx(folder.write("model/model.onnx", with_external_weights(location, offset)), device());
  };
  CHECK(weights_of(*load("weights").network).arrays.at("linear1.weight").to_vector() == std::vector<float>{1, 2, 3, 4});
  CHECK_FAILS("lies outside the model's folder", load("../model2/weights"));
  if (!kIsWindows) CHECK_FAILS("lies outside the model's folder", load("link"));
  CHECK_FAILS("lies outside the model's folder", load(path_text(folder / "model2/weights")));
  CHECK_FAILS("absent: cannot read", load("absent"));
  CHECK_FAILS("is too short", load("weights", "5"));
  CHECK_FAILS("is no offset", load("weights", "-4"));
  CHECK_FAILS("import the model by its path", from_onnx(bytes_of(with_external_weights("weights", "4")), device()));
}

}  // namespace tarn::test
