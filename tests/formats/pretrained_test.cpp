#include <cstdlib>

#include "support/hub.hpp"

namespace tarn::test {

TEST_CASE("a pretrained model is found in the hub's cache, and brings its layers, weights and preprocessing") {
  const TemporaryFolder folder;
  setenv("HF_HUB_CACHE", folder.path().c_str(), 1);
  const auto with = [](const std::string& keys) {
    return Pretrained(config_of("[model]\npretrained = 'timm/small.a1'\ninput = [3, 32, 32]\n" + keys));
  };
  CHECK_FAILS("hf download timm/small.a1 config.json model.safetensors", with(""));
  write_hub_model(folder, "models--timm--small.a1/snapshots/abc");
  folder.write("models--timm--small.a1/refs/main", "abc");

  const Pretrained whole = with("layers.fc.out_features = 1000");
  CHECK(whole.config["data"]["crop_fraction"].str() == "0.95");
  CHECK(whole.config["data"]["mean"].str() == "[0.485, 0.456, 0.406]");
  Network made(whole.config);
  Network written(load_config({TARN_SOURCE_DIR "/configs/resnet18.toml"}));
  for (Network* net : {&made, &written}) net->build({1, 3, 32, 32}, device());
  CHECK(contains(whole.load_into(made), "122 tensors are pretrained, and 0"));
  load_weights(written, whole.weights);
  const Tensor x = random_tensor({1, 3, 32, 32});
  CHECK(made.forward(x, Mode::Inference).read() == written.forward(x, Mode::Inference).read());

  const Pretrained backbone =
      with("layers = [{type = 'conv', inputs = ['layer1'], out_channels = 2, kernel_size = 1}]");
  Network dense(backbone.config);
  CHECK(dense.build({1, 3, 32, 32}, device()) == Shape{1, 2, 8, 8});
  CHECK(contains(backbone.load_into(dense), "30 tensors are pretrained, and 2"));

  const std::string hub_config = "models--timm--small.a1/snapshots/abc/config.json";
  std::string text = read_file(folder / hub_config);
  folder.write(hub_config, text.replace(text.find("18"), 2, "34"));
  const Pretrained deeper = with("layers.fc.out_features = 2");
  Network deep(deeper.config);
  deep.build({1, 3, 32, 32}, device());
  CHECK_FAILS("lacks \"layer1.2.conv1.weight\"", deeper.load_into(deep));
  folder.write(hub_config, R"({"architecture": "vit_tiny"})");
  CHECK_FAILS("describes a vit_tiny", with(""));
  unsetenv("HF_HUB_CACHE");
}

TEST_CASE("a pretrained file with tensors of further layers is refused") {
  const TemporaryFolder folder;
  write_hub_model(folder, "net");
  const auto with = [&](const std::string& tensor) {
    write_safetensors(folder / "net/model.safetensors", {{{tensor, random_array({2})}}, {}});
    return Pretrained(config_of("[model]\npretrained = '" + (folder / "net").string() +
                                "'\nlayers = [{name = 'own', type = 'flatten', inputs = ['layer1']}]"));
  };
  for (const char* tensor : {"layer1.0.se.fc1.weight", "layer1.2.conv1.weight", "conv1.bias", "maxpool.1.filt"})
    CHECK_FAILS(std::string("holds \"") + tensor, with(tensor));
  for (const char* tensor : {"layer4.1.bn2.running_var", "fc.1.weight", "own.weight"}) CHECK_NOTHROW(with(tensor));
}

TEST_CASE("the hub's cache is named with ~ and variables, as for the hub's client") {
  const char* const given = std::getenv("HOME");
  const std::string home = given != nullptr ? given : "";
  setenv("HOME", "/absent/$x", 1);
  for (const auto& [value, meant] : {std::pair("~/a b", "/absent/$x/a b/"),
                                     {"$HOME/a", "/absent/$x/a/"},
                                     {"/b${HOME}c", "/b/absent/$xc/"},
                                     {"/$HOMELESS/~/${HOME/$", "/$HOMELESS/~/${HOME/$/"}}) {
    setenv("HF_HUB_CACHE", value, 1);
    CHECK_FAILS(std::string("is not in ") + meant + ".", Pretrained(config_of("[model]\npretrained = 'timm/small'")));
  }
  unsetenv("HF_HUB_CACHE");
  setenv("HOME", home.c_str(), 1);
}

}  // namespace tarn::test
