// Adds a layer to Tarn, checks its gradient and trains a configuration that names it.
//
//   build/custom_layer examples/custom_layer.toml [MORE_CONFIGS...]

#include <iostream>
#include <tarn/tarn.hpp>

namespace {

using tarn::Tensor;

struct PReluOptions {
  double init = 0.25;

  void declare(tarn::Schema& schema) { schema.add("init", init, "The first slope").at_least(0).at_most(1); }
};

/// A ReLU that learns each channel's slope below zero. It is made of operations, so it runs on every device,
/// and its gradient follows. Registering it replaces the built-in type of that name.
class PRelu : public tarn::LayerWith<PRelu, PReluOptions> {
 public:
  static constexpr const char* kType = "prelu";
  using LayerWith::LayerWith;

 private:
  void on_build(const tarn::Shapes& inputs) override {
    slope_ = add_parameter("weight", {inputs.front().channels()}, options().init).value;
  }

  Tensor on_forward(const Tensor& x, tarn::Frame& /*frame*/) override { return where(x > 0, x, x * slope_); }

  Tensor slope_;
};

void check_gradient() {
  PRelu layer;
  const tarn::Device reference = tarn::open_device(tarn::DeviceOptions{.backend = "reference"});
  const tarn::GradientCheck check = tarn::check_gradients(layer, {{2, 3, 4, 4}}, reference);
  if (!(check.worst_error < 1e-6)) throw tarn::Error("the gradient is wrong at " + check.worst_place);
  std::cout << "the gradient agrees with finite differences at " << check.compared << " points\n";
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw tarn::Error("usage: custom_layer CONFIG...");
  check_gradient();
  tarn::register_layer<PRelu>("ReLU with a learned slope per channel");

  const tarn::Setting config = tarn::load_config({argv + 1, argv + argc});
  tarn::Network net(config);
  tarn::Trainer trainer(net, tarn::open_device(config), tarn::read_optimizer(config), tarn::read_loss(config));
  trainer.fit(tarn::load_data(config), tarn::read_fit_options(config));

  std::cout << "learned slopes:";
  for (const auto& [name, slopes] : net["activation"].parameters()) {
    for (const float slope : slopes->value.to_vector()) std::cout << ' ' << slope;
  }
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
