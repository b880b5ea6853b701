// An image or a signal for each input, such as the same without its noise.

#include "data/images/pixels.hpp"
#include "data/units.hpp"
#include "data/values/kind.hpp"
#include "tasks/scoring.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

std::vector<float> restored_values(const OutputSpec& spec, const Tile& tile) {
  const Array& output = tile.output();
  return spec.activation == Activation::Sigmoid ? spec.activated(output.values<float>()) : output.to_vector();
}

class FidelityMeter : public Meter {
 public:
  FidelityMeter(const OutputSpec& spec, const Dataset& data) : spec_(spec), sums_(to_size(data.size())) {
    for (int64_t index = 0; index < data.size(); ++index) {
      const Example example = data.example(index);
      const Image* const target = target_image(example);
      clips_ = index == 0 && target != nullptr && target->type != PixelType::Float;
      if (target == nullptr || clips_) return;
      const float largest =
          with_numbers(*target, [](auto numbers) { return static_cast<float>(std::ranges::max(numbers)); }) /
          target->white();
      if (largest > kAboveAnyFraction) peak_ = std::max(peak_, largest);
    }
  }

  double add(int64_t index, const Example& wanted, const Tile& tile) override {
    std::vector<float> values = restored_values(spec_, tile);
    std::vector<float> target = sample_of(wanted.get<Image>("image"));
    auto& [squares, count, similarity, windows] = sums_[to_size(index)];
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = clips_ ? std::clamp(values[i], 0.0F, 1.0F) : values[i] / peak_;
      target[i] /= peak_;
      squares += std::pow(double{values[i]} - target[i], 2);
    }
    count += static_cast<double>(values.size());
    const SimilaritySum own = structural_similarity(values, target, spatial_size(tile.output().shape()));
    similarity += own.sum;
    windows += own.windows;
    return static_cast<double>(values.size());
  }

  Evaluation finish(ProcessGroup& processes) override {
    constexpr double kLeastError = 1e-15;  // a perfect image would make the mean infinite
    sum_rows(sums_, processes);
    std::vector<double> psnr;
    std::vector<double> ssim;
    for (const auto& [squares, count, similarity, windows] : sums_) {
      psnr.push_back(-10 * std::log10(std::max(squares / count, kLeastError)));
      ssim.push_back(similarity / windows);
    }
    Evaluation scores{.other_metrics = {{"psnr", mean_of(psnr)}, {"ssim", mean_of(ssim)}}};
    pick_cases(psnr, scores);
    return scores;
  }

 private:
  const OutputSpec& spec_;
  /// Whether the targets cannot leave the range from 0 to 1.
  bool clips_ = false;
  /// White, or the largest target where those are counts.
  float peak_ = 1;
  std::vector<std::array<double, 4>> sums_;
};

class Restore : public Task {
 public:
  using Task::Task;

  void check() const override {
    if (spec.takes_classes()) fail(R"(the task "restore" needs a loss on values, such as "mse" or "l1")");
  }

  void encode(const Example& example, const BatchItem& item) const override {
    check_covers_output(spec, example.get<Image>("image"), spec.output[0], item);
    write_sample(example.get<Image>("image"), item.add("target", item.output));
  }

  void decode(const Tile& tile, Example& prediction) const override {
    const Region& region = tile.output_region();
    auto& image = prediction.edit<Image>("image");
    if (image.pixels.empty()) image = Image::blank(region.whole, spec.output[0], tile.input_type);
    const std::vector<float> values = restored_values(spec, tile);
    with_numbers(
        image, [&, pixels = Shape(region.size).elements(), white = image.white()]<class T>(std::span<T> numbers) {
          region.for_each_pixel([&](int64_t own, int64_t pixel) {
            for (int64_t c = 0; c < image.channels; ++c)
              numbers[to_size(pixel * image.channels + c)] = stored_as<T>(values[to_size(c * pixels + own)] * white);
          });
        });
  }

  Tensor mirrored(const Tensor& output) const override { return output; }

  std::unique_ptr<Meter> meter(const Dataset& data) const override {
    return std::make_unique<FidelityMeter>(spec, data);
  }
};

}  // namespace

TaskType restore_task() {
  return task_type<Restore>({.name = "restore",
                             .fields = {field<Image>("image")},
                             .sizing = Sizing::Crop,
                             .metrics = {{"psnr", "PSNR"}, {"ssim", "SSIM"}}});
}

}  // namespace tarn
