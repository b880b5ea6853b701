// Models with several inputs and outputs.

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

const std::string kTwoHeads = R"(
    [model]
    input = [1]
    more_inputs = [{ name = "other", shape = [1] }]
    layers = [{ name = "product", type = "mul", inputs = ["input", "other"] },
              { name = "main", type = "linear", out_features = 1, bias = false },
              { name = "side", type = "linear", out_features = 1, bias = false, inputs = ["product"] }]
)";

}  // namespace

TEST_CASE("each output learns by its weight, from inputs that the data set joins, and the model file keeps both") {
  Network net(config_of(kTwoHeads + "outputs = ['main', 'side']\nloss_weights = [1, 0.25]"));
  net.build({1, 2}, device());
  for (const auto& [name, parameter] : net.parameters()) parameter->value.write<float>(std::vector{0.F});
  const auto samples = make_dataset(Array({1, 2}, std::vector{2.F, 3.F}), Array({1, 1}, std::vector{12.F}));
  FitOptions options{.epochs = 1, .batch_size = 1};
  options.verbose = false;
  CHECK(Trainer(net, device(), Sgd{.lr = 0.01}, Mse{}).fit({samples, {}}, options).back().train_loss == 1.25 * 144);

  const TemporaryFolder folder;
  save_model(net, {}, folder / "model");
  const LoadedModel loaded = load_model(folder / "model", device());
  CHECK(loaded.network->loss_weights() == std::vector{1.0, 0.25});
  const Tensor one = Tensor::full(device(), {1, 1}, 1);
  const Tensors outputs = loaded.network->forward_all({one, one}, Mode::Inference);
  CHECK(outputs.at(0).item() == doctest::Approx(1.44));
  CHECK(outputs.at(1).item() == doctest::Approx(0.36));
}

TEST_CASE("faulty ends are refused with their place") {
  CHECK_FAILS("test.toml:8: [model]: outputs: no earlier layer is named \"mian\"",
              Network(config_of(kTwoHeads + "outputs = ['mian']")));
  CHECK_FAILS("a number for each of the 2 outputs",
              Network(config_of(kTwoHeads + "outputs = ['main', 'side']\nloss_weights = [1]")));
}

}  // namespace tarn::test
