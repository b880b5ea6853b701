// What other programs make of a model that is a program's own code, and the examples that show such code.

#include <fmt/format.h>

#include <algorithm>

#include "cli/workspace.hpp"
#include "support/own_model.hpp"
#include "tarn/tarn.h"

namespace tarn::test {

TEST_CASE_FIXTURE(Workspace,
                  "a module's run is predicted, scored, trained further and exported with nothing registered") {
  OwnModel model;
  Data data = load_idx(folder / "data");
  data.settings = {};
  data.normalization = {{0.25}, {0.5}};
  Trainer(model, device(), Adam{.lr = 0.03})
      .fit(data, {.epochs = 4, .batch_size = 16, .out = folder / "own", .verbose = false});
  write_safetensors(folder / "x.safetensors", {{{"input", Array({1, 1, 6, 6}, std::vector(36, 0.5F))}}, {}});
  check_prints("tarn predict own x.safetensors --json",
               {R"("probabilities": [)", R"("outputs": {"features": [)", R"("logits": [)"});
  check_prints("tarn eval own --set data.test_path=data --set data.path=data", {"100.00%"});

  folder.write("more.toml", "data.path = 'data'\ntrain.epochs = 1\noptimizer = { type = 'sgd', lr = 1e-3 }");
  check_prints("tarn train more.toml --weights own --out more", {"100.00%"});
  CHECK(read_model_info(folder / "more").normalization.std == data.normalization.std);
  const TensorFile before = weights_of(model);
  load_weights(model, folder / "more");
  CHECK(weights_of(model).arrays.at("block.sharpness") != before.arrays.at("block.sharpness"));
  CHECK(relative_error(weights_of(model).arrays.at("head.weight"), before.arrays.at("head.weight")) < 0.01);

  tarn_model* opened = nullptr;
  tarn_sample* sample = nullptr;
  const tarn_prediction* prediction = nullptr;
  const std::vector values(36, 0.5F);
  REQUIRE(tarn_model_open((folder / "own").c_str(), nullptr, &opened) == TARN_OK);
  REQUIRE(tarn_sample_from_values(values.data(), values.size(), &sample) == TARN_OK);
  REQUIRE(tarn_model_predict(opened, sample, &prediction) == TARN_OK);
  REQUIRE(prediction->output_count == 2);
  CHECK(std::string(prediction->outputs[1].name) == "logits");
  CHECK(prediction->outputs[0].value_count == 16);
  tarn_prediction_free(prediction);
  tarn_sample_free(sample);
  tarn_model_free(opened);

#ifdef TARN_HAS_ONNX
  output_of("tarn export more --onnx more.onnx");
  export_onnx(model, {}, folder / "direct.onnx");
  model.eval();
  const Tensor x = random_tensor({3, 1, 6, 6});
  for (const char* file : {"more.onnx", "direct.onnx"}) {
    const Tensors outputs = import_onnx(folder / file, device()).network->forward_all({x}, Mode::Inference);
    CHECK(relative_error(outputs.at(0).read(), model(x).read()) < 1e-5);
    CHECK(relative_error(outputs.at(1).read(), model.outputs(x)["features"].read()) < 1e-5);
  }
#endif
}

#if defined(TARN_HAS_EXAMPLES) && defined(TARN_HAS_IMAGES)
TEST_CASE_FIXTURE(Workspace, "the examples of modules and loops run on a device that a file names") {
  // Class k is a picture whose k-th band of rows is white.
  std::string pixels;
  std::string labels;
  for (size_t i = 0; i < 20; ++i) {
    labels += static_cast<char>(i % 10);
    pixels += std::string(784, 0).replace(i % 10 * 56, 56, 56, -1);
  }
  for (const std::string split : {"bands/train", "bands/t10k"}) {
    folder.write(split + "-images-idx3-ubyte", idx_file({20, 28, 28}, pixels));
    folder.write(split + "-labels-idx1-ubyte", idx_file({20}, labels));
  }
  const auto command = [](const char* example, int steps) {
    return fmt::format("{} '" TARN_SOURCE_DIR "/configs/devices/cpu.toml' {} bands", example, steps);
  };
  for (const std::string example : {"gan", "vae", "autoencoder", "grad_cam"}) {
    check_prints(command(example.c_str(), 2), {"wrote " + example + ".png"});
    const Image picture = read_image(folder / (example + ".png"));
    CHECK(std::ranges::max(picture.pixels) > std::ranges::min(picture.pixels));
  }
  check_prints(command("resnet", 2), {"0: residual_block(out_channels=32, stride=2) -> [32, 14, 14]", "test accuracy"});
  check_prints(command("siamese", 2), {"100% of the test pictures"});
#ifdef TARN_SANITIZE
  check_prints(command("policy_value", 2), {"play square"});
#else
  check_prints(command("policy_value", 600), {"play square 2, which is worth 0.9"});
#endif
}
#endif

}  // namespace tarn::test
