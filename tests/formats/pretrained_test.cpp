#include <cstdlib>

#include "support/hub.hpp"

namespace tarn::test {

namespace {

struct Hub {
  Pretrained with(const std::string& keys) const {
    return Pretrained(config_of(fmt::format("[model]\npretrained = '{}'\n{}", path_text(folder / "net"), keys)));
  }

  TemporaryFolder folder;
};

}  // namespace

TEST_CASE("a pretrained model is found in the hub's cache, and only one that Tarn has is advised") {
  const TemporaryFolder folder;
  set_variable("HF_HUB_CACHE", path_text(folder.path()));
  const auto error_for = [](const std::string& name) { return error_of([&] { load_backbone(name, device()); }); };
  CHECK(contains(error_for("timm/resnet18.a1"), "hf download timm/resnet18.a1 config.json model.safetensors"));
  for (const char* name :
       {"timm/swin_tiny_patch4_window7_224.ms_in1k", "timm/resnet18d.ra2", "facebook/dinov2-small"}) {
    CHECK(error_for(name) != "");
    CHECK_FALSE(contains(error_for(name), "hf download"));
  }
  write_hub_model(folder, "models--timm--resnet18.a1/snapshots/abc");
  folder.write("models--timm--resnet18.a1/refs/main", "abc");
  CHECK(load_backbone("timm/resnet18.a1", device()).normalization.mean == std::vector{0.485, 0.456, 0.406});
  CHECK(load_model("timm/resnet18.a1", device()).network->output_shape() == Shape{1, 10});
  set_variable("HF_HUB_CACHE");
}

TEST_CASE_FIXTURE(Hub, "a pretrained model of each family brings its layers, weights and preprocessing") {
  for (const char* name : {"resnet18", "mobilenetv3_small_050", "mobilenetv4_conv_small_050", "efficientnet_b0",
                           "convnext_atto", "vit_tiny_patch16_224"}) {
    CAPTURE(name);
    write_hub_model(folder, "net", name);
    const LoadedModel whole = load_model(folder / "net", device());
    CHECK(whole.info.config["data"]["crop_fraction"].str() == "0.95");
    CHECK(whole.info.config["data"]["interpolation"].str() == R"("pillow_bicubic")");
    // Nothing more and nothing less, as PyTorch's strict loading asks.
    save_model(*whole.network, whole.info, folder / "saved");
    const TensorFile published = read_safetensors(folder / "net/model.safetensors");
    CHECK(read_safetensors(folder / "saved").arrays == published.arrays);

    const Tensor x = random_tensor({2, 3, 48, 48});
    const PretrainedBackbone backbone = load_backbone(path_text(folder / "net"), device());
    const auto head = [&](const char* part) {
      return Tensor(device(), published.arrays.at(backbone.layers->classifier() + part));
    };
    const Tensor logits = matmul(backbone.layers->forward(x, Mode::Inference), head(".weight"), {.b = true});
    CHECK(relative_error(load_model(folder / "saved", device()).network->forward(x, Mode::Inference).read(),
                         ops::map(logits + head(".bias")).read()) < 1e-5);
#ifdef TARN_HAS_ONNX
    const ImportedModel exported = from_onnx(to_onnx(*whole.network), device());
    CHECK(relative_error(exported.network->forward(x, Mode::Inference).read(),
                         whole.network->forward(x, Mode::Inference).read()) < 1e-4);
#endif
  }
}

TEST_CASE_FIXTURE(Hub, "a head reads any stage, and starts afresh") {
  write_hub_model(folder, "net");
  const auto check = [&](const std::string& keys, const Shape& output, const std::string& note) {
    CAPTURE(keys);
    const Pretrained pretrained = with(keys);
    auto net = std::make_unique<Network>(pretrained.config);
    CHECK(net->build({1, 3, 32, 32}, device()) == output);
    CHECK(contains(pretrained.load_into(*net), note));
    return net;
  };
  const std::string conv = "type = 'conv', out_channels = 2, kernel_size = 1";
  check("layers.fc.out_features = 10", {1, 10}, "122 tensors are pretrained, and 0");
  const auto resized = check("layers.fc.out_features = 3", {1, 3}, "120 tensors are pretrained, and 2");
  CHECK(resized->forward(random_tensor({1, 3, 32, 32}), Mode::Inference).to_vector() == std::vector<float>(3));
  check("layers = [{" + conv + "}]", {1, 2, 1, 1}, "120 tensors are pretrained, and 2");
  check("layers = [{inputs = ['act1'], " + conv + "}]", {1, 2, 16, 16}, "6 tensors are pretrained, and 2");
  for (const std::string stage : {"layer1", "stage1"}) {
    const auto net =
        check(fmt::format("layers = [{{inputs = ['{}'], {}}}]", stage, conv), {1, 2, 8, 8}, "30 tensors are");
    CHECK(net->parameters("backbone").size() == 30);
    CHECK(net->parameters("0").size() == 2);
  }
}

TEST_CASE_FIXTURE(Hub, "a backbone keeps its weights in a module, which trains and is saved") {
  struct Segmenter : Module {
    explicit Segmenter(std::shared_ptr<Layer> layers) : backbone(add("body", std::move(layers))) {}

    Tensor forward(const Tensor& x) override {
      const NamedTensors stages = backbone.outputs(x);
      return neck.call({x, stages["stage1"], stages["stage4"]}).front();
    }

    Layer& backbone;
    FeaturePyramid& neck = add<FeaturePyramid>("neck", {.channels = {2, 4}});
  };
  write_hub_model(folder, "net", "convnext_atto");
  const Array published = read_safetensors(folder / "net/model.safetensors").arrays.at("stem.0.weight");
  Segmenter net(load_backbone(path_text(folder / "net"), device()).layers);
  const Tensor x = random_tensor({2, 3, 32, 64});
  CHECK(net.build(x.shape(), device()) == Shape{2, 2, 8, 16});
  CHECK(weights_of(net).arrays.at("body.stem.0.weight") == published);
  Optimizer(net, Sgd{.lr = 0.1}).minimize([&] { return mean(net(x)); });
  CHECK(weights_of(net).arrays.at("body.stem.0.weight") != published);
  net.eval();
  save_model(net, {}, folder / "saved");
  CHECK(relative_error(load_model(folder / "saved", device()).network->forward(x, Mode::Inference).read(),
                       net(x).read()) < 1e-5);
}

TEST_CASE_FIXTURE(Hub, "a pretrained file that is not of its architecture is refused") {
  write_hub_model(folder, "net", "mobilenetv3_small_050");
  const TensorFile published = read_safetensors(folder / "net/model.safetensors");
  const auto with_tensor = [&](const std::string& tensor) {
    TensorFile file = published;
    file.arrays[tensor] = random_array({2});
    write_safetensors(folder / "net/model.safetensors", file);
    return with("layers = [{name = 'own', type = 'flatten', inputs = ['stage1']}]");
  };
  for (const char* tensor : {"blocks.0.1.conv_dw.weight", "blocks.5.0.se.fc1.weight", "conv_stem.bias", "aa.filt"})
    CHECK_FAILS(std::string("holds \"") + tensor, with_tensor(tensor));
  CHECK_FAILS("\"conv_head.bias\" has the shape [2]", with_tensor("conv_head.bias"));
  for (const char* tensor : {"classifier.1.weight", "own.weight"}) CHECK_NOTHROW(with_tensor(tensor));
  TensorFile incomplete = read_safetensors(folder / "net/model.safetensors");
  for (const char* tensor : {"own.weight", "conv_stem.weight"}) incomplete.arrays.erase(tensor);
  write_safetensors(folder / "net/model.safetensors", incomplete);
  CHECK_FAILS("lacks \"conv_stem.weight\"", load_backbone(path_text(folder / "net"), device()));
  CHECK_FAILS("lacks \"conv_stem.weight\"", Learner(config_of("[model]\npretrained = '" + path_text(folder / "net") +
                                                              "'\nlayers = [{type = 'flatten'}]")));
  for (const auto& [config, error] : {std::pair(hub_config("resnet18"), "its config.json calls for [64]"),
                                      {hub_config("vit_tiny"), "config.json: "},
                                      {hub_config("resnet18", R"("global_pool": "max")"), "has the global_pool"},
                                      {hub_config("resnet18", R"("model_args": {})"), "has model_args"},
                                      {R"({"architectures": ["Dinov2Model"]})", "Tarn reads timm's models"}}) {
    folder.write("net/config.json", config);
    CHECK_FAILS(error, with(""));
  }
}

#ifndef _WIN32
TEST_CASE("the hub's cache is named with ~ and variables, as for the hub's client") {
  const char* const given = std::getenv("HOME");
  const std::string home = given != nullptr ? given : "";
  set_variable("HOME", "/absent/$x");
  for (const auto& [value, meant] : {std::pair("~/a b", "/absent/$x/a b/"),
                                     {"$HOME/a", "/absent/$x/a/"},
                                     {"/b${HOME}c", "/b/absent/$xc/"},
                                     {"/$HOMELESS/~/${HOME/$", "/$HOMELESS/~/${HOME/$/"}}) {
    set_variable("HF_HUB_CACHE", value);
    CHECK_FAILS(std::string("is not in ") + meant + ".",
                Pretrained(config_of("[model]\npretrained = 'timm/resnet18'")));
  }
  set_variable("HF_HUB_CACHE");
  set_variable("HOME", home);
}
#endif

}  // namespace tarn::test
