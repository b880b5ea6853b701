#include "predict/tiler.hpp"

#include <fmt/core.h>

#include "data/images/pixels.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

struct Restorer {
  Restorer(const std::string& input, const std::string& layers)
      : net(config_of("[model]\ninput = " + input + "\nlayers = [" + layers + "]")),
        output(net.build(net.sample_shape().batched(1), device())),
        job(net, find_task("restore"), Mse{}, ModelInfo()) {}

  Array run(const Image& image, int64_t tile, bool flip = false) {
    Example prediction;
    tiles = 0;
    const Setting config = config_of(fmt::format("predict = {{tile = {}, flip = {}}}", tile, flip));
    Tiler(Job(net, job.spec.type, Mse{}, {.config = config})).run(image, [&](const Tile& part) {
      ++tiles;
      job.task->decode(part, prediction);
    });
    const auto& result = prediction.get<Image>("image");
    Array values({result.channels, result.planes, result.height, result.width}, DType::Float32);
    write_sample(result, values.values<float>());
    return values;
  }

  Network net;
  Shape output;
  Job job;
  int tiles = 0;
};

Image noise_image(const SpatialSize& sides) { return image_of(random_array(Shape(sides)).to_vector(), 1, sides); }

const std::string kConv = "{type = 'conv', out_channels = 4, kernel_size = 3, padding = 1}, ";

}  // namespace

TEST_CASE("predict.flip averages with the mirror image, also in tiles") {
  Restorer model("[1, 8, 8]",
                 kConv + "{type = 'max_pool', kernel_size = 2}, " + kConv + "{type = 'upsample', scale_factor = 2}");
  const Image image = noise_image({1, 20, 48});
  const auto mirror = [](Array values) {
    for (auto rest = values.values<float>(); !rest.empty(); rest = rest.subspan(48))
      std::ranges::reverse(rest.first(48));
    return values;
  };
  const Image mirrored = image_of(mirror(Array({20, 48}, sample_of(image))).to_vector(), 1, image.size());
  const Tensor plain(device(), model.run(image, 0));
  const Tensor other(device(), mirror(model.run(mirrored, 0)));
  for (const int64_t tile : {0, 24}) {
    const Tensor averaged(device(), model.run(image, tile, true));
    CHECK(ops::mean(abs(2 * averaged - plain - other)).item() < 1e-6);
  }
}

TEST_CASE("a model that sees the whole image is not tiled unasked") {
  for (const char* layer :
       {"{type = 'instance_norm'}", "{type = 'group_norm', num_groups = 2}", "{type = 'attention', num_heads = 2}",
        "{type = 'upsample', scale_factor = 2, mode = 'linear', align_corners = true}",
        "{type = 'avg_pool', output_size = 1, name = 'mean'}, {type = 'mul', inputs = ['0', 'mean']}"}) {
    CHECK_MESSAGE(receptive_field(Restorer("[1, 8, 8]", kConv + layer).job).is_global, std::string(layer));
  }
  CHECK_FALSE(receptive_field(
                  Restorer("[1, 8, 8]", kConv + "{type = 'layer_norm'}, {type = 'batch_norm'}, {type = 'softmax'}").job)
                  .is_global);
  const Restorer normed("[1, 8, 8]", kConv + "{type = 'instance_norm'}");
  CHECK_FAILS("predict.tile", Tiler(normed.job).prepare({1, 40000, 40000}));
}

TEST_CASE("enlarging by 3 before strides of 2 takes any size") {
  Restorer model(
      "[1, 8, 8]",
      "{type = 'upsample', scale_factor = 3}, {type = 'conv', out_channels = 1, kernel_size = 4, stride = 4}, "
      "{type = 'upsample', scale_factor = 4}");
  CHECK(model.run(noise_image({1, 9, 14}), 0).shape() == Shape{1, 1, 27, 42});
}

TEST_CASE("tiles give what the whole image does, at sizes that no stride divides") {
  const std::vector<std::string> models{
      "{name = 'skip', type = 'conv', out_channels = 4, kernel_size = 5, padding = 2}, {type = 'max_pool', kernel_size "
      "= 2}, " +
          kConv + "{type = 'conv', out_channels = 4, kernel_size = 3, stride = 2, padding = 1}, " + kConv +
          "{type = 'upsample', scale_factor = 2, mode = 'linear'}, {name = 'up', type = 'conv_transpose', out_channels "
          "= 2, "
          "kernel_size = 4, stride = 2, padding = 1}, {type = 'concat', inputs = ['up', 'skip']}, {type = "
          "'layer_norm'}, " +
          kConv,
      kConv + "{name = 'pool', type = 'max_pool', kernel_size = 3}, " + kConv +
          "{type = 'max_unpool', pool = 'pool'}, " + kConv,
      "{type = 'conv', out_channels = 2, kernel_size = 3, dilation = 4, padding = 4, padding_mode = 'reflect'}, " +
          kConv};
  for (const std::string& layers : models) {
    CAPTURE(layers);
    for (const auto& [input, sides] : {std::pair("[1, 24]", SpatialSize{1, 1, 401}), {"[1, 24, 24]", {1, 151, 203}}}) {
      Restorer model(input, layers);
      const Image image = noise_image(sides);
      const Array whole = model.run(image, 0);
      CHECK(model.tiles == 1);
      CHECK(whole.shape() == Shape{4, sides[0], sides[1], sides[2]});
      CHECK(relative_error(model.run(image, 84), whole) < 1e-5);
      CHECK(model.tiles > 3);
    }
  }
}

TEST_CASE("tiles also fit in a volume, and around a model that shuffles and enlarges") {
  Restorer volume("[1, 4, 4, 4]",
                  kConv + "{type = 'avg_pool', kernel_size = 2}, {type = 'upsample', scale_factor = 2}");
  const Image stack = noise_image({31, 27, 9});
  CHECK(relative_error(volume.run(stack, 18), volume.run(stack, 0)) < 1e-5);

  Restorer larger("[1, 8, 8]",
                  "{type = 'pixel_unshuffle', downscale_factor = 2}, {type = 'conv', out_channels = 16, "
                  "kernel_size = 5, padding = 2}, {type = 'pixel_shuffle', upscale_factor = 4}");
  const Image small = noise_image({1, 75, 61});
  const Array whole = larger.run(small, 0);
  CHECK(whole.shape() == Shape{1, 1, 150, 122});
  CHECK(relative_error(larger.run(small, 40), whole) < 1e-5);
}

TEST_CASE("a whole image gives what the network does, and a stack goes plane by plane") {
  Restorer model("[1, 8, 8]", kConv + "{type = 'instance_norm'}");
  const Array planes = random_array({3, 1, 10, 13});
  const Tensor expected = ops::permute(model.net.forward(Tensor(device(), planes), Mode::Inference), {1, 0, 2, 3});
  CHECK(relative_error(model.run(image_of(planes.to_vector(), 1, {3, 10, 13}), 0), expected.read()) < 1e-5);
}

TEST_CASE("a model that does not keep the size says so") {
  Restorer model("[1, 8, 8]", "{type = 'conv', out_channels = 1, kernel_size = 3}");
  CHECK_FAILS("cannot take images of other sizes", model.run(noise_image({1, 20, 20}), 0));
}

TEST_CASE("the tiles of a strided output cover it once, also where the stride does not divide the image") {
  Restorer strided("[1, 16, 16]", "{type = 'conv', out_channels = 1, kernel_size = 5, padding = 2, stride = 4}");
  const Image image = noise_image({1, 63, 37});
  const Array whole = strided.run(image, 0);
  CHECK(whole.shape() == Shape{1, 1, 16, 10});
  for (const int64_t tile : {24, 32, 48}) {
    CHECK(relative_error(strided.run(image, tile), whole) < 1e-5);
    CHECK(strided.tiles > 1);
  }
}

}  // namespace tarn::test
