// Models that go out as ONNX and come back.

#include <algorithm>
#include <cstdlib>
#include <random>
#include <set>

#include "formats/onnx/translation.hpp"
#include "onnx/support.hpp"
#include "support/calling.hpp"

namespace tarn::test {
namespace {

void vary_weights(Network& network) {
  for (uint64_t seed = 1; const auto& [name, parameter] : network.parameters()) {
    if (!is_floating(parameter->value.dtype()) || parameter->value.shape().rank() != 1) continue;
    std::vector<float> values = random_array(parameter->value.shape(), seed++).to_vector();
    for (float& value : values) value = 1 + value / 2;
    parameter->value.write<float>(values);
  }
}

std::unique_ptr<Network> built(const Setting& config) {
  auto network = std::make_unique<Network>(config);
  network->build(network->sample_shape().batched(2), device());
  vary_weights(*network);
  return network;
}

std::unique_ptr<Network> built(const std::string& layers) {
  return built(config_of("model = { input = [2, 6, 6], layers = [" + layers + "] }"));
}

void check_same_function(Network& got, Network& expected) {
  const Array input = random_array(expected.sample_shape().batched(3));
  CHECK(relative_error(infer(got, input), infer(expected, input)) < 1e-5);
}

void collect_types(const Layer& layer, std::set<std::string>& types) {
  types.insert(layer.type());
  for (const Layer* child : layer.children()) collect_types(*child, types);
}

/// The model as another tool might pass it on.
onnx::Model without_notes(onnx::Model model) {
  model.producer.clear();
  model.metadata.clear();
  for (onnx::Node& node : model.nodes) node.doc_string.clear();
  return model;
}

std::unique_ptr<Network> own_layer(const Calling::Function& function) {
  auto network = std::make_unique<Network>();
  network->add(std::make_shared<Calling>(function), {.name = "mine"});
  network->build({1, 3, 4, 4}, device());
  return network;
}

const char* const kMixed = R"(
  { name = "stem", type = "conv", out_channels = 4, kernel_size = 3, padding = 1 }, { type = "batch_norm" },
  { type = "gelu" }, { type = "group_norm", num_groups = 2 }, { type = "lrn", size = 2 }, { type = "relu6" },
  { name = "down", type = "max_pool", output_size = 4 }, { type = "max_unpool", pool = "down" },
  { type = "add", inputs = ["7", "stem"] }, { type = "upsample", scale_factor = 2 }, { type = "dropout" },
  { type = "avg_pool", kernel_size = 3, padding = 1 }, { type = "concat", inputs = ["11", "11"] }, { type = "silu" },
  { type = "flatten" }, { type = "linear", out_features = 3 }, { type = "softmax" })";

/// Changes one number, name or operator to one that is likely to matter.
void mutate(onnx::Model& model, std::mt19937& random) {
  const auto any = [&](auto& items) -> auto& {
    return *std::next(items.begin(), static_cast<int64_t>(random() % items.size()));
  };
  const onnx::Ints numbers{0, 1, -1, 2, 3, 4, -2, 7, 100'000, INT32_MAX, INT64_MAX, INT64_MIN};
  onnx::Ints list(random() % 9);
  for (int64_t& number : list) number = random() % 2 == 0 ? any(numbers) : static_cast<int64_t>(random() % 3);
  onnx::Node& node = any(model.nodes);
  const auto kind = random() % 6;
  if (kind == 0) {
    node.op = random() % 2 == 0 ? any(onnx::layer_operators()).first : any(onnx::constant_operators()).first;
    node.attributes.clear();
  } else if (kind == 1) {
    node.inputs.resize(random() % 4, any(model.nodes).outputs.front());
  } else if (kind == 2 && !node.inputs.empty()) {
    any(node.inputs) = random() % 2 == 0 ? any(model.initializers).first : any(model.nodes).outputs.front();
  } else if (kind == 3) {
    any(model.initializers).second =
        Array(Shape(onnx::Ints(random() % 5, static_cast<int64_t>(random() % 5))), DType::Float32);
  } else if (!node.attributes.empty()) {
    onnx::Attribute& attribute = any(node.attributes).second;
    if (auto* entries = std::get_if<onnx::Ints>(&attribute); entries != nullptr && !entries->empty()) {
      any(*entries) = any(numbers);
    } else {
      attribute =
          std::holds_alternative<Array>(attribute) ? onnx::Attribute(Array({std::ssize(list)}, list)) : any(numbers);
    }
  }
}

}  // namespace

TEST_CASE("every type of layer computes the same after export and import") {
  const Setting file = parse_config(read_file(TARN_SOURCE_DIR "/tests/onnx/layer_cases.toml"), "layer_cases.toml");
  std::set<std::string> covered;
  for (const Setting& each : items_of(file["cases"])) {
    INFO(each.place());
    Setting config;
    config.set("model", Setting(Setting::Table{{"input", each["input"]}, {"layers", each["layers"]}}));
    const auto network = built(config);
    collect_types(*network, covered);
    const onnx::Model model = onnx::parse(to_onnx(*network));
    if (each["unread"]) {
      CHECK_FAILS("node \"", imported(model));
      continue;
    }
    const ImportedModel back = imported(model);
    check_same_function(*back.network, *network);
    if (network->size() == 1 && !each["apart"]) {
      CHECK(back.network->settings().str() == network->settings().str());
    }
    const OnnxImportOptions sized{onnx::sizes_of(network->sample_shape())};
    if (each["own"]) {
      CHECK_FAILS("node \"", imported(without_notes(model), sized));
    } else {
      check_same_function(*imported(without_notes(model), sized).network, *network);
    }
  }
  for (const LayerType& type : layer_types()) CHECK_MESSAGE(covered.contains(type.name), type.name, " has no case");
}

TEST_CASE("the zoo comes back with the same layers, names and weights") {
  for (const auto& file : std::filesystem::recursive_directory_iterator(TARN_SOURCE_DIR "/configs/zoo")) {
    if (file.is_directory()) continue;
    INFO(path_text(file.path()));
    const auto network = built(load_config({file.path()}));
    const ImportedModel back = from_onnx(to_onnx(*network), device());
    if (file.path().stem() == "convnext") {
      // Attention comes back as the layers that it is made of, which the cases above compare.
      CHECK(back.network->count_weights().all == network->count_weights().all);
      continue;
    }
    CHECK(back.network->settings().str() == network->settings().str());
    CHECK(weights_of(*back.network).arrays == weights_of(*network).arrays);
  }
}

TEST_CASE("a shared layer is stored once, at whatever sizes it runs") {
  const std::shared_ptr<Network> block = std::make_shared<Network>();
  block->add<Conv>({.out_channels = 2, .kernel_size = 2, .stride = 2, .padding = Padding::same()});
  Network network;
  network.add(block);
  network.add(block);
  network.build({1, 2, 10, 10}, device());
  const onnx::Model model = onnx::parse(to_onnx(network));
  CHECK(model.initializers.size() == 2);
  check_same_function(*imported(model).network, network);
}

TEST_CASE("names that clash or are odd do not break the graph") {
  const auto network = built(R"({ name = "a.b", type = "batch_norm" }, { name = "output", type = "tanh" },
      { name = "a", type = "network", layers = [{ name = "b", type = "batch_norm" }] },
      { name = "x/\"y\"\n", type = "batch_norm" })");
  check_same_function(*from_onnx(to_onnx(*network), device()).network, *network);
}

TEST_CASE("a program's own layer is written from its operations") {
  const auto network = own_layer([](const Tensor& x) {
    const Tensor pooled = ops::avg_pool(ops::map(tanh(x) * 2), pooling_window({.kernel_size = 2}, x.shape()));
    const Tensor gated = ops::map(pooled * sigmoid(ops::max(pooled, {2, 3})));
    return ops::reshape(ops::concat({gated, ops::softmax(pooled)}), {x.shape().batch(), 24});
  });
  check_same_function(*from_onnx(to_onnx(*network), device()).network, *network);
}

TEST_CASE("several inputs and outputs go out and come back") {
  const auto network = built(config_of(R"(
      [model]
      input = [2, 6, 6]
      more_inputs = [{ name = "gate", shape = [1, 6, 6] }]
      outputs = ["gated", "pooled"]
      layers = [{ name = "gated", type = "mul", inputs = ["input", "gate"] },
                { name = "pooled", type = "max_pool", kernel_size = 2 }])"));
  const onnx::Model model = onnx::parse(to_onnx(*network));
  CHECK(model.inputs.at(1).name == "gate");
  CHECK(model.outputs.at(1).name == "output.pooled");
  const ImportedModel back = imported(model);
  CHECK(back.network->settings().str() == network->settings().str());
  check_same_function(*back.network, *network);
}

TEST_CASE("spatial sizes stay open unless a layer depends on them") {
  const auto sizes = [](const std::string& layers) {
    return *onnx::parse(to_onnx(*built(layers))).inputs.front().sizes;
  };
  constexpr int64_t kOpen = onnx::Endpoint::kOpen;
  const std::string layers = R"({ name = "down", type = "max_pool", kernel_size = 2 }, { type = "instance_norm" },
      { type = "conv_transpose", out_channels = 2, kernel_size = 2, stride = 2 }, { type = "concat", inputs = ["2", "input"] },
      { type = "pad", padding = 1, mode = "reflect" }, { type = "attention", num_heads = 2 })";
  CHECK(sizes(layers) == onnx::Ints{kOpen, 2, kOpen, kOpen});
  CHECK(sizes("{ type = 'flatten' }, { type = 'linear', out_features = 2 }") == onnx::Ints{kOpen, 2, 6, 6});

  const auto network = built(layers);
  const ImportedModel larger = from_onnx(to_onnx(*network), device(), {{2, 10, 4}});
  const Array input = random_array({3, 2, 10, 4});
  CHECK(relative_error(infer(*larger.network, input), infer(*network, input)) < 1e-5);
}

TEST_CASE("a layer that ONNX cannot express is named, and no file is left") {
  const TemporaryFolder folder;
  Network unbuilt;
  CHECK_FAILS("call build()", to_onnx(unbuilt));
  const auto centred =
      own_layer([](const Tensor& x) { return ops::map(x + static_cast<double>(x.shape().batch() + 1)); });
  CHECK_FAILS("layer \"mine\" (calling): what it computes depends on the batch size",
              export_onnx(*centred, {}, folder / "model.onnx"));
  CHECK(std::filesystem::is_empty(folder.path()));
  CHECK_FAILS("softmax_grad has no ONNX form",
              to_onnx(*own_layer([](const Tensor& x) { return ops::softmax_grad(x, x); })));
}

TEST_CASE("the classes and the preprocessing come back, also from a graph that normalises") {
  const auto network = built("{ type = 'tanh' }");
  const ModelInfo info{
      {{0.25, 0.5}, {2}}, {"<b>", "a \"cat\"", ""}, config_of("data.format = 'idx'\nloss.type = 'mse'")};
  for (const bool normalize : {false, true}) {
    const ImportedModel back = from_onnx(to_onnx(*network, info, {normalize}), device());
    CHECK(back.info.normalization.mean == info.normalization.mean);
    CHECK(back.info.normalization.std == info.normalization.std);
    CHECK(back.info.class_names == info.class_names);
    CHECK(back.info.config["data"].str() == info.config["data"].str());
    CHECK(back.info.config["loss"].str() == info.config["loss"].str());
    CHECK(contains(back.toml, "[data]\nmean = [0.25, 0.5]\nstd = [2.0]\n"));
    check_same_function(*back.network, *network);
  }
  // Without the metadata, the normalisation is a layer like any other.
  const ImportedModel bare =
      imported(without_notes(onnx::parse(to_onnx(*network, info, {.normalize = true}))), {{2, 6, 6}});
  const std::vector<float> output = infer(*bare.network, Array({1, 2, 6, 6}, DType::Float32)).to_vector();
  CHECK(output.front() == doctest::Approx(std::tanh(-0.125)));
  CHECK(output.back() == doctest::Approx(std::tanh(-0.25)));
  CHECK_FAILS("3 entries does not fit", to_onnx(*network, {.normalization = {{1, 2, 3}, {1}}}, {.normalize = true}));
}

TEST_CASE("a note that its nodes no longer bear out is not believed") {
  onnx::Model model = onnx::parse(to_onnx(*built("{ type = 'max_pool', kernel_size = 2 }")));
  model.nodes.front().attributes["strides"] = onnx::Ints{1, 1};
  check_same_function(*imported(model).network, *built("{ type = 'max_pool', kernel_size = 2, stride = 1 }"));
}

TEST_CASE("a damaged file imports or gives an Error") {
  const std::vector<std::byte> good = to_onnx(*built(kMixed), {.class_names = {"a", "b", "c"}}, {.normalize = true});
  const onnx::Model model = onnx::parse(good);
  std::mt19937 random(6);
  std::array<int, 2> outcomes{};
  for (int round = 0; round < 3000; ++round) {
    std::vector<std::byte> bytes = good;
    if (round % 3 == 0) {
      for (int i = 0; i <= round % 4; ++i) bytes[random() % bytes.size()] = static_cast<std::byte>(random());
      if (round % 30 == 0) bytes.resize(random() % bytes.size());
    } else {
      onnx::Model changed = model;
      for (int i = 0; i <= round % 2; ++i) mutate(changed, random);
      bytes = onnx::serialize(changed);
    }
    ++outcomes.at(error_of([&] { from_onnx(bytes, reference()); }).empty() ? 0 : 1);
  }
  CHECK(outcomes[0] > 100);
  CHECK(outcomes[1] > 1000);
}

#ifndef _WIN32
TEST_CASE("tarn export and tarn import lead to a model that trains further") {
  const TemporaryFolder folder;
  const auto tarn = [&](const std::string& arguments) {
    const std::string command = "cd '" + path_text(folder.path()) + "' && '" TARN_BINARY_DIR "/tarn' " + arguments;
    const int status = std::system((command + " >out 2>&1").c_str());
    return (status == 0 ? "ok: " : "failed: ") + read_file(folder / "out");
  };
  const auto check = [&](const std::string& arguments, const std::string& outcome, const std::string& part = "") {
    const std::string printed = tarn(arguments);
    const bool as_expected = printed.starts_with(outcome) && contains(printed, part);
    REQUIRE_MESSAGE(as_expected, arguments, "\n", printed);
  };
  write_stripes(folder, "data");
  folder.write("data.toml",
               "data = { path = 'data', classes = ['a', 'b', 'c'] }\noptimizer.lr = 0.1\ntrain.epochs = 3");
  folder.write("net.toml",
               "model = { input = [1, 6, 6], layers = [{type='flatten'}, {type='linear', out_features=3}] }");
  check("train net.toml data.toml --out run", "ok");
  check("export run --onnx net.onnx --normalize", "ok");
  check("export run --onnx run/model.safetensors", "failed", "is an input of this command");
  check("import net.onnx --out back", "ok");
  CHECK(!contains(read_file(folder / "net.onnx"), path_text(folder.path())));
  CHECK(contains(read_file(folder / "back/model.toml"), "classes = [\"a\", \"b\", \"c\"]\nresize = \"crop\""));
  check("inspect back/model.toml --set loss.type=mse", "ok");
  check("inspect run --set loss.type=mse", "ok");
  check("eval back data.toml", "ok");
  CHECK(tarn("eval back data.toml") == tarn("eval run"));
  check("import net.onnx --out back", "failed", "back/model.toml exists");
  check("import net.onnx --out back --overwrite", "ok");
  check("import net.onnx --out run --overwrite", "failed", "holds a training run");
  for (const std::string name : {"checkpoint.safetensors", "metrics.jsonl", "../back/model.toml"}) {
    check("export run --onnx run/" + name, "failed", "another file of a run");
  }
  write_safetensors(folder / "weights", {{{"w", random_array({1})}}, {}});
  check("export run --onnx weights", "failed", "is a safetensors file");
  check("import net.toml --out other", "failed", "net.toml: is no ONNX");
  CHECK(!std::filesystem::exists(folder / "other"));
  check("train back/model.toml data.toml --weights back/model.safetensors --out more", "ok", "100.00%");
}

TEST_CASE("an import replaces both of its files or neither, and never its source") {
  const TemporaryFolder folder;
  const auto imported = [&](int64_t outputs, const std::string& name) {
    Network net;
    net.add<Linear>({.out_features = outputs});
    net.build({1, 400}, reference());
    export_onnx(net, {}, folder / name);
    return import_onnx(folder / name, reference());
  };
  const auto saved = [&] { return read_file(folder / "model.toml") + read_file(folder / "model.safetensors"); };
  save_imported(imported(2, "first.onnx"), folder.path());
  const std::string before = saved();
  const ImportedModel second = imported(3, "second.onnx");
  CHECK(contains(error_without_room([&] { save_imported(second, folder.path(), true); }), "File too large"));
  CHECK(saved() == before);

  const std::string weights = read_file(folder / "model.safetensors");
  std::filesystem::remove(folder / "model.toml");
  std::filesystem::create_directory(folder / "model.toml");
  CHECK_FAILS("model.toml: cannot write", save_imported(second, folder.path(), true));
  CHECK(read_file(folder / "model.safetensors") == weights);
  CHECK_FAILS("is an input", save_imported(imported(2, "model.safetensors"), folder.path(), true));
}
#endif

}  // namespace tarn::test
