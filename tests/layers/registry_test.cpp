// Every registered layer's gradient and saved form, and the faults of a [model] table.

#include <algorithm>
#include <cmath>
#include <set>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct GradientCase {
  std::string table;
  Shapes inputs{{2, 3, 4, 5}};
};

const std::vector<GradientCase>& gradient_cases() {
  static const std::vector<GradientCase> cases{
      {"type = 'conv', out_channels = 2, kernel_size = 3, stride = 2, bias = false", {{2, 3, 8}}},
      {"type = 'conv', out_channels = 4, kernel_size = [2, 3], padding = 'same', dilation = 2, groups = 2",
       {{2, 4, 4, 5}}},
      {"type = 'conv', out_channels = 2, kernel_size = 2, padding = [[0, 1], 1, 0]", {{1, 2, 3, 2, 3}}},
      {"type = 'linear', out_features = 4", {{3, 5}}},
      {"type = 'batch_norm'"},
      {"type = 'batch_norm', eps = 0.1", {{5, 3}}},
      {"type = 'group_norm', num_groups = 2", {{2, 6, 3, 2}}},
      {"type = 'group_norm', num_groups = 2, eps = 0.1, affine = false", {{3, 6}}},
      {"type = 'lrn', size = 2, alpha = 0.5"},
      {"type = 'upsample', scale_factor = [2, 3]"},
      {"type = 'upsample', scale_factor = [2, 3], mode = 'bilinear'"},
      {"type = 'max_pool', kernel_size = 3, stride = 2, padding = 1, ceil_mode = true"},
      {"type = 'avg_pool', kernel_size = 3, stride = 2, padding = 1, count_include_pad = false"},
      {"type = 'lp_pool', kernel_size = 2, stride = 1, norm_type = 3"},
      {"type = 'stochastic_pool', kernel_size = 2, stride = 1"},
      {"type = 'network', layers = [{type = 'max_pool', kernel_size = 2, stride = 1}, {type = 'tanh'}, "
       "{type = 'max_unpool', pool = '0'}]"},
      {"type = 'relu'"},
      {"type = 'leaky_relu'"},
      {"type = 'leaky_relu', negative_slope = -0.5"},
      {"type = 'sigmoid'"},
      {"type = 'tanh'"},
      {"type = 'gelu'"},
      {"type = 'silu'"},
      {"type = 'hardtanh', min_val = -0.5"},
      {"type = 'relu6'"},
      {"type = 'hardsigmoid'"},
      {"type = 'hardswish'"},
      {"type = 'identity'"},
      {"type = 'softmax'"},
      {"type = 'log_softmax'"},
      {"type = 'dropout', p = 0.3"},
      {"type = 'flatten'"},
      {"type = 'reshape', shape = [6, 2, 5]"},
      {"type = 'add'", {{2, 3, 1, 1}, {2, 3, 4, 2}, {2, 3, 4, 2}}},
      {"type = 'mul'", {{2, 3, 4, 2}, {2, 3, 1, 1}, {2, 3, 4, 2}}},
      {"type = 'sub'", {{2, 3, 4, 2}, {2, 1, 4, 2}}},
      {"type = 'conv', out_channels = 2, kernel_size = 3, padding = [1, 2], padding_mode = 'circular'"},
      {"type = 'conv_transpose', out_channels = 6, kernel_size = 3, stride = 2, output_padding = 1, groups = 3"},
      {"type = 'attention', num_heads = 2", {{2, 4, 2, 3}}},
      {"type = 'matmul', transpose_b = true", {{2, 2, 3, 4}, {2, 2, 5, 4}}},
      {"type = 'batch_norm', affine = false"},
      {"type = 'instance_norm', affine = true"},
      {"type = 'layer_norm', eps = 0.01"},
      {"type = 'scale', init = 0.5"},
      {"type = 'prelu'"},
      {"type = 'elu', alpha = 0.5"},
      {"type = 'mish'"},
      {"type = 'softplus'"},
      {"type = 'channel_dropout', p = 0.3"},
      {"type = 'drop_path', p = 0.3", {{6, 3, 2}}},
      {"type = 'band_dropout', share = 0.4", {{3, 2, 6}}},
      {"type = 'mel_spectrogram', n_fft = 8, n_mels = 2, sample_rate = 4000", {{2, 2, 12}}},
      {"type = 'pad', padding = [[2, -1], 3], mode = 'reflect'"},
      {"type = 'upsample', size = [3, 8], mode = 'linear', align_corners = true"},
      {"type = 'pixel_shuffle', upscale_factor = 2", {{2, 8, 2, 3}}},
      {"type = 'pixel_unshuffle', downscale_factor = 2", {{2, 3, 4, 6}}},
      {"type = 'permute', dims = [0, 2, 3, 1]"},
      {"type = 'narrow', start = 1, length = 2"},
      {"type = 'narrow', start = 4, length = 3, dim = 3, step = -2"},
      {"type = 'layer_norm', affine = false"},
      {"type = 'formula', formula = 'where(x > -y, pow(x, 3) / 2, -exp(y) - 1e-1)'", {{2, 3, 4, 2}, {2, 1, 4, 2}}},
      {"type = 'network', layers = [{type = 'constant', shape = [3, 1, 5], init = 2, learned = true}, "
       "{type = 'mul', inputs = ['0', 'input']}]"},
      {"type = 'expand', shape = [3, 4, 2]", {{2, 1, 4, 1}}},
      {"type = 'reduce', dims = [1, 3], mode = 'max'"},
      {"type = 'gather', dim = 2, indices = [0, 3, 3, 1], terms = 2, weights = [1, -2, 0.5, 3]"},
      {"type = 'network', layers = [{type = 'formula', formula = '(x > 0) + (x > 1)'}, "
       "{type = 'embedding', num_embeddings = 3, embedding_dim = 2}]"},
      {"type = 'conv_block', out_channels = 2, stride = 2, activation = 'silu'"},
      {"type = 'residual_block', out_channels = 4, stride = 2, bottleneck = true, activation = 'tanh'"},
      {"type = 'inverted_residual', out_channels = 3, expand_ratio = 2, activation = 'tanh'"},
      {"type = 'inverted_residual', out_channels = 3, se_channels = 2, activation = 'tanh', se_activation = 'silu'"},
      {"type = 'universal_inverted_residual', out_channels = 3, hidden_channels = 4, start_kernel_size = 3"},
      {"type = 'convnext_block'", {{2, 3, 3, 2}}},
      {"type = 'convnext_block', conv_mlp = true, use_grn = true", {{2, 3, 3, 2}}},
      {"type = 'patch_embed', embed_dim = 2, patch_size = 2", {{2, 1, 5, 4}}},
      {"type = 'to_tokens'", {{2, 3, 3, 1}, {1, 5, 3}, {1, 1, 3}}},
      {"type = 'from_tokens'", {{2, 3, 5}, {2, 1, 2, 2}}},
      {"type = 'transformer_block', num_heads = 2, layer_scale = true", {{2, 4, 3}}},
      {"type = 'feature_pyramid', channels = [2, 3], stride = 2",
       {{2, 1, 8, 8}, {2, 2, 2, 2}, {2, 3, 2, 2}, {2, 1, 1, 1}}},
      {"type = 'memory_bank', size = 6", {{1, 3, 2, 2}}},
      {"type = 'unet', channels = [2, 3], downsample = 'stride', activation = 'tanh'", {{2, 1, 4, 4}}},
      {"type = 'network', layers = [{type = 'tensor', shape = [2, 5], learned = true}, "
       "{type = 'operation', op = 'matmul', sizes = [0, 1], inputs = ['input', '0']}]",
       {{3, 5}}},
      {"type = 'concat'", {{2, 3, 4}, {2, 1, 4}}},
      {"type = 'network', layers = [{type = 'tanh'}, {type = 'mul', inputs = ['0', 'input', '0']}]"},
  };
  return cases;
}

std::shared_ptr<Layer> layer_of(const std::string& table) {
  return make_layer(config_of("x = {" + table + "}")["x"], "x");
}

void collect_types(const Layer& layer, std::set<std::string>& types) {
  types.insert(layer.type());
  for (const Layer* child : layer.children()) collect_types(*child, types);
}

struct GainOptions {
  double input_error = 0;
  double weight_error = 0;

  void declare(Schema& schema) {
    schema.add("input_error", input_error, "The share by which the input's gradient is wrong");
    schema.add("weight_error", weight_error, "The same for the weight");
  }
};

/// A learned factor for each channel, with gradients as wrong as its options say.
class Gain : public LayerWith<Gain, GainOptions> {
 public:
  static constexpr const char* kType = "gain";
  using LayerWith::LayerWith;

 private:
  void on_build(const Shapes& inputs) override { weight_ = &add_parameter("weight", {inputs[0].channels()}, 2); }
  Tensor on_forward(const Tensor& x, Frame& frame) override {
    frame.save({x});
    return ops::map(x * weight_->value);
  }
  Tensor on_backward(const Tensor& grad, const Frame& frame) override {
    weight_->accumulate(ops::channel_sums({grad * frame.saved() * (1 + options().weight_error)}).front());
    return ops::map(grad * weight_->value * (1 + options().input_error));
  }

  Parameter* weight_ = nullptr;
};

/// Builds `layers`, which start on line 2, for one-channel 4x4 images.
void build_model(const std::string& layers) {
  Network(config_of("model = { input = [1, 4, 4], layers = [\n" + layers + "] }")).build({1, 1, 4, 4}, device());
}

}  // namespace

TEST_CASE("every built-in layer's gradient agrees with finite differences") {
  std::set<std::string> covered{Gain::kType};
  for (const GradientCase& each : gradient_cases()) {
    INFO(each.table);
    const auto layer = layer_of(each.table);
    const GradientCheck check = check_gradients(*layer, each.inputs, reference());
    CHECK_MESSAGE(check.worst_error < 1e-6, check.worst_place, " is off by ", check.worst_error);
    CHECK(check.compared > 10 * check.kinks);
    collect_types(*layer, covered);
  }
  for (const LayerType& type : layer_types()) CHECK_MESSAGE(covered.contains(type.name), type.name, " has no case");
}

TEST_CASE("every built-in layer reads back from its settings") {
  for (const GradientCase& each : gradient_cases()) {
    const auto layer = layer_of(each.table);
    Setting table = layer->settings();
    table.set("type", encode(layer->type()));
    CHECK(make_layer(config_of("x = " + table.str())["x"], "x")->settings().str() == layer->settings().str());
  }
}

TEST_CASE("the gradient checker finds an error of a thousandth, and says where") {
  const auto check = [](GainOptions options) {
    Gain layer(options);
    return check_gradients(layer, {{2, 3, 4}}, reference());
  };
  CHECK(check({}).worst_error < 1e-6);
  CHECK(check({.input_error = 1e-3}).worst_error > 9e-4);
  CHECK(check({.input_error = 1e-3}).worst_place.starts_with("input 0["));
  CHECK(check({.weight_error = 1e-3}).worst_error > 9e-4);
  CHECK(check({.weight_error = 1e-3}).worst_place.starts_with("weight["));
  Relu relu;
  CHECK_FAILS("need the float64 reference device", check_gradients(relu, {{2, 3}}, device()));
}

TEST_CASE("a user's layer joins the registry once") {
  CHECK_FAILS("is unknown", layer_of("type = 'gain'"));
  register_layer<Gain>("A factor for each channel");
  CHECK(dynamic_cast<Gain&>(*layer_of("type = 'gain', input_error = 2")).options().input_error == 2);
  CHECK_FAILS("already registered", register_layer<Gain>("Again"));
}

TEST_CASE("a program's type takes the place of a built-in one, once") {
  const std::vector<LayerType> types = layer_types();
  LayerType own = *std::ranges::find(types, "sub", &LayerType::name);
  const auto made = std::make_shared<int>();
  own.make = [made, make = own.make](const Setting& table, std::string_view subject) {
    ++*made;
    return make(table, subject);
  };
  own.cpp_type = nullptr;
  register_layer(own);
  layer_of("type = 'sub'");
  CHECK(*made == 1);
  CHECK_FAILS("already registered", register_layer(own));
}

TEST_CASE("initial weights are uniform within PyTorch's bound, and follow the seed") {
  const auto weights = [](uint64_t seed) {
    Conv conv({.out_channels = 32, .kernel_size = 5, .groups = 2});
    conv.build({1, 8, 5, 5}, device(), seed);
    return weights_of(conv).arrays.at("weight").to_vector();
  };
  const auto [low, high] = std::ranges::minmax(weights(1));
  CHECK(std::abs(low + 0.0995) < 0.0005);  // the bound is 1 / sqrt(4 * 5 * 5)
  CHECK(std::abs(high - 0.0995) < 0.0005);
  CHECK(weights(1) == weights(1));
  CHECK(weights(1) != weights(2));
}

TEST_CASE("a fault in a model names the line and the layer") {
  CHECK_FAILS(R"(test.toml:3: layer "1": type "maxpool" is unknown. Did you mean "max_pool"?)",
              build_model("{type = 'relu'},\n{type = 'maxpool'}"));
  CHECK_FAILS(R"(test.toml:2: layer "c" (conv): kernel_size is required)",
              build_model("{name = 'c', type = 'conv', out_channels = 1}"));
  CHECK_FAILS(R"(test.toml:2: layer "0" (conv): kernel_size 5)",
              build_model("{type = 'conv', out_channels = 1, kernel_size = 5}"));
  CHECK_FAILS("groups = 2 must divide", build_model("{type = 'conv', out_channels = 2, kernel_size = 1, groups = 2}"));
  CHECK_FAILS("num_groups = 2 must divide the 1 ", build_model("{type = 'group_norm', num_groups = 2}"));
  CHECK_FAILS("must be below max_val", build_model("{type = 'hardtanh', min_val = 1}"));
  CHECK_FAILS("scale_factor has 3 entries", build_model("{type = 'upsample', scale_factor = [2, 2, 2]}"));
  CHECK_FAILS("exactly one of", build_model("{type = 'upsample', scale_factor = 1.5, size = 6}"));
  CHECK_FAILS("1 to 3 spatial axes", build_model("{type = 'flatten'}, {type = 'upsample', scale_factor = 2}"));
  CHECK_FAILS("Add a flatten layer", build_model("{type = 'linear', out_features = 2}"));
  CHECK_FAILS("p must be at most 1", build_model("{type = 'dropout', p = 50}"));
  CHECK_FAILS("the name is taken", build_model("{name = 'a', type = 'relu'}, {name = 'a', type = 'relu'}"));
  CHECK_FAILS(R"(no earlier layer is named "imput". Did you mean "input"?)",
              build_model("{type = 'relu', inputs = ['imput']}"));
  CHECK_FAILS("needs two or more inputs", build_model("{type = 'add'}"));
  CHECK_FAILS("takes one input, got 2", build_model("{type = 'relu', inputs = ['input', 'input']}"));
  CHECK_FAILS("do not match", build_model("{type = 'flatten'}, {type = 'add', inputs = ['0', 'input']}"));
  CHECK_FAILS("one or more tables", build_model(""));
  CHECK_FAILS("no [model] table", Network(config_of("")));
  CHECK_FAILS("conv: out_channels must be at least 1", Conv({.kernel_size = 3}));
}

}  // namespace tarn::test
