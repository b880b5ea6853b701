// A task of your own: learns where the classes of ordinary masks meet, and draws those outlines on new images.
// Tarn reads, crops and augments the masks, tiles large images, and writes the report and the predictions.
//
//   build/outlines IMAGES MASKS OUT

#include <iostream>
#include <tarn/tarn.hpp>

namespace {

/// 1 for each pixel whose class differs from that to its left or above it.
std::vector<float> outline_of(const tarn::Mask& mask) {
  std::vector<float> outline;
  for (int64_t at = 0; at < mask.width * mask.height; ++at) {
    const bool left = at % mask.width > 0 && mask.at(at) != mask.at(at - 1);
    const bool above = at >= mask.width && mask.at(at) != mask.at(at - mask.width);
    outline.push_back(left || above ? 1 : 0);
  }
  return outline;
}

class Outlines : public tarn::Task {
 public:
  using Task::Task;

  void encode(const tarn::Example& example, const tarn::BatchItem& item) const override {
    const std::vector<float> outline = outline_of(example.get<tarn::Mask>("mask"));
    if (item.output.elements() != std::ssize(outline)) throw tarn::Error("the model needs one output for each pixel");
    std::ranges::copy(outline, item.add("target", item.output).begin());
  }

  void decode(const tarn::Tile& tile, tarn::Example& prediction) const override {
    const tarn::Region& region = tile.output_region();
    auto& picture = prediction.edit<tarn::Image>("outlines");
    if (picture.pixels.empty()) picture = tarn::Image::blank(region.whole, 1);
    const std::vector<float> chances = spec.activated(tile.output().values<float>());
    region.for_each_pixel([&](int64_t own, int64_t pixel) { picture.set(pixel, 255 * chances.begin()[own]); });
  }

  std::unique_ptr<tarn::Meter> meter(const tarn::Dataset& data) const override {
    return mean_meter(data, [](const tarn::Example& wanted, const tarn::Tile& tile) {
      const std::vector<float> outline = outline_of(wanted.get<tarn::Mask>("mask"));
      double right = 0;
      for (size_t at = 0; const float logit : tile.output().values<float>())
        right += (logit > 0) == (outline[at++] > 0);
      return std::vector{right / static_cast<double>(outline.size())};
    });
  }
};

constexpr const char* kRecipe = R"(
task = "outlines"
model.input = ["channels", 16, 16]
model.layers = [{ type = "conv_block", out_channels = 16 }, { type = "conv_block", out_channels = 16 },
                { type = "conv", out_channels = 1, kernel_size = 1 }]
augment = { flip = true, quarter_turns = true }
optimizer = { type = "adam", lr = 0.02 }
train = { epochs = 40, batch_size = 8 }
)";

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw tarn::Error("usage: outlines IMAGES MASKS OUT");
  tarn::register_task<Outlines>({.name = "outlines",
                                 .fields = {tarn::field<tarn::Mask>("mask")},
                                 .sizing = tarn::Sizing::Crop,
                                 .metrics = {{"agreement", "pixels right", true}},
                                 .loss = tarn::BceWithLogits{}});
  const std::filesystem::path out = argv[3];
  const std::vector<std::string> data{std::string("data.path=") + argv[1], std::string("data.targets=") + argv[2]};
  tarn::Learner model =
      tarn::Learner::train({.config = tarn::load_config({}, data, tarn::parse_config(kRecipe, "recipe")), .out = out});
  std::cout << model.evaluate().json() << '\n';
  model.predictor().predict_into({argv[1]}, out / "outlines");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
