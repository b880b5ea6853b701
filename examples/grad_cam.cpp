// Grad-CAM shows where a classifier looks. This trains one on Fashion-MNIST, opens its file as any program would, and
// writes grad_cam.png, with test pictures that are red where they speak for the predicted class.
//
//     grad_cam [DEVICE.toml [STEPS [IDX_FOLDER]]]

#include <iostream>
#include <tarn/tarn.hpp>

using namespace tarn;

int main(int argc, char** argv) try {
  const Device device = argc > 1 ? open_device(argv[1]) : open_device();
  const int64_t steps = argc > 2 ? std::stoll(argv[2]) : 0;
  const Data data = load_idx(argc > 3 ? argv[3] : "/usr/share/datasets/fashion-mnist");

  Sequential net;
  for (const int64_t channels : {16, 32}) net.add<ConvBlock>({.out_channels = channels, .stride = 2});
  net.add<ConvBlock>({.out_channels = 64}, {.name = "features"});
  net.add<AvgPool>({.output_size = 1});
  net.add<Flatten>();
  net.add<Linear>({.out_features = 10});
  Trainer(net, device, AdamW{.lr = 0.01})
      .fit(data, {.epochs = 2, .max_steps = steps, .out = "runs/grad_cam", .existing = ExistingRun::Overwrite});

  const LoadedModel loaded = load_model("runs/grad_cam", device);
  Layer& model = *loaded.network;
  Loader shown(data, device, {.batch_size = 36, .test = true});
  shown.next();
  const Tensor& x = shown["input"];

  model.eval();
  const Probe features(model["features"]);
  const Tensor slopes = grad(features, [&] { return sum(max(model(x), {1})); });
  const Tensor heat = relu(sum(mean(slopes, {2, 3}) * features.output(), {1}));

  const Tensor glow = Upsample({.mode = "linear"})(heat / (max(heat, {2, 3}) + 1e-9), x);
  const Tensor grey = (x * data.normalization.std[0] + data.normalization.mean[0]) * 0.6;
  write_image("grad_cam.png", image_grid(concat({grey + glow * 0.7, grey, grey})));
  std::cout << "wrote grad_cam.png\n";
} catch (const std::exception& error) {
  std::cerr << "grad_cam: " << error.what() << '\n';
  return 1;
}
