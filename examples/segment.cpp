// Finds bright squares in noise, with a layer and a loss that are written forward only, and exports the model.
//
//   build/segment FOLDER
//
// The folder gets model.onnx, and sample.safetensors with an input and Tarn's output for it.

#include <iostream>
#include <random>
#include <tarn/tarn.hpp>

namespace {

using tarn::Tensor;
namespace ops = tarn::ops;

/// Lets a pixel through by how far its strongest channel stands out.
class SpatialGate : public tarn::LayerWith<SpatialGate> {
 public:
  static constexpr const char* kType = "spatial_gate";
  using LayerWith::LayerWith;

 private:
  void on_build(const tarn::Shapes& /*inputs*/) override { sharpness_ = add_parameter("sharpness", {}, 1).value; }

  Tensor on_forward(const Tensor& x, tarn::Frame& /*frame*/) override {
    const Tensor gate = sigmoid(sharpness_ * (max(x, {1}) - mean(x, {1})));
    return x * gate;
  }

  Tensor sharpness_;
};

/// Like Dice, but a missed pixel costs more than a false one.
Tensor tversky(const Tensor& logits, const Tensor& target) {
  const tarn::Expr p = sigmoid(logits);
  const ops::Axes pixels = ops::cell_axes(logits);
  return mean(1 - (sum(p * target, pixels) + 1) / (sum(0.3 * p + 0.7 * target, pixels) + 1));
}

struct Squares {
  Squares(int64_t count, std::mt19937& random) : images({count, 1, kSide, kSide}, tarn::DType::Float32), masks(images) {
    std::normal_distribution<float> noise(0, 0.5);
    std::uniform_int_distribution<size_t> corner(0, kSide - kSquare);
    for (size_t at = 0; at < images.values<float>().size();) {
      const size_t top = corner(random);
      const size_t left = corner(random);
      for (size_t pixel = 0; pixel < kSide * kSide; ++pixel, ++at) {
        masks.values<float>()[at] = pixel / kSide - top < kSquare && pixel % kSide - left < kSquare ? 1 : 0;
        images.values<float>()[at] = masks.values<float>()[at] + noise(random);
      }
    }
  }

  static constexpr size_t kSide = 24;
  static constexpr size_t kSquare = 8;
  tarn::Array images;
  tarn::Array masks;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw tarn::Error("usage: segment FOLDER");
  const std::filesystem::path folder = argv[1];
  std::mt19937 random(1);
  const Squares train(512, random);
  const Squares test(64, random);

  tarn::Network net;
  net.add<tarn::Conv>({.out_channels = 8, .kernel_size = 4, .stride = 2, .padding = 1});
  net.add<tarn::LayerNorm>();
  net.add<SpatialGate>();
  net.add<tarn::Conv>({.out_channels = 8, .kernel_size = 3, .padding = 1});
  net.add<tarn::Relu>();
  net.add<tarn::ConvTranspose>({.out_channels = 1, .kernel_size = 4, .stride = 2, .padding = 1});

  const tarn::Device device = tarn::open_device();
  tarn::Trainer trainer(net, device, tarn::Adam{.lr = 1e-2}, tarn::CustomLoss{tversky});
  trainer.fit({tarn::make_dataset(train.images, train.masks), tarn::make_dataset(test.images, test.masks)},
              {.epochs = 10, .batch_size = 32});

  const Tensor logits = net.forward(Tensor(device, test.images), tarn::Mode::Inference);
  const Tensor masks(device, test.masks);
  const double overlap = sum((logits > 0) * masks).item() / sum(maximum(logits > 0, masks)).item();
  std::cout << "intersection over union: " << overlap << '\n';

  std::filesystem::create_directories(folder);
  tarn::export_onnx(net, {}, folder / "model.onnx");
  tarn::write_safetensors(folder / "sample.safetensors", {{{"input", test.images}, {"output", logits.read()}}, {}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
