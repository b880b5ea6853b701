// What fine-tuning needs of the optimizer and the trainer.

#include <atomic>

#include "support/helpers.hpp"

namespace tarn::test {
namespace {

constexpr const char* kBackboneAndHead = R"(model = {input = [2, 4, 4], layers = [
  {name = "backbone.conv", type = "conv", out_channels = 4, kernel_size = 3}, {name = "backbone.norm", type = "group_norm", num_groups = 2},
  {type = "relu"}, {type = "flatten"}, {name = "head", type = "linear", out_features = 3}]})";

/// Counts how often its samples are read.
class Watched : public Dataset {
 public:
  explicit Watched(bool fixed) : fixed_(fixed) {}

  int64_t size() const override { return 22; }
  Shape sample_shape() const override { return {2, 4, 4}; }
  int64_t label(int64_t index) const override { return index % 3; }
  bool is_fixed() const override { return fixed_; }
  void read(int64_t index, std::span<float> values) const override {
    ++reads;
    std::ranges::copy(random_array({32}, static_cast<uint64_t>(index)).to_vector(), values.begin());
  }

  mutable std::atomic<int64_t> reads{0};

 private:
  bool fixed_;
};

TensorFile tuned(const OptimizerOptions& optimizer, FitOptions options = {},
                 std::shared_ptr<const Dataset> data = std::make_shared<Watched>(false)) {
  Network net(config_of(kBackboneAndHead));
  options.verbose = false;
  Trainer(net, device(), optimizer).fit({std::move(data)}, options);
  return weights_of(net);
}

}  // namespace

TEST_CASE("a group of layers has its own rate and decay, and norms and biases can be spared the decay") {
  const TensorFile usual = tuned(AdamW{.lr = 0.1, .weight_decay = 0.5});
  const TensorFile own = tuned(AdamW{.lr = 0.02, .weight_decay = 3});
  const TensorFile undecayed = tuned(AdamW{.lr = 0.1, .weight_decay = 0});
  const TensorFile grouped = tuned(AdamW{.lr = 0.1, .weight_decay = 0.5, .groups = {{{"backbone"}, 0.02, 3}}});
  const TensorFile spared = tuned(AdamW{.lr = 0.1, .weight_decay = 0.5, .decay_norms_and_biases = false});
  for (const auto& entry : usual.arrays) {
    const std::string& name = entry.first;
    CAPTURE(name);
    CHECK(relative_error(grouped.arrays.at(name), (name.starts_with("backbone") ? own : usual).arrays.at(name)) < 1e-5);
    CHECK(relative_error(spared.arrays.at(name),
                         (entry.second.shape().rank() > 1 ? usual : undecayed).arrays.at(name)) < 1e-5);
  }
  CHECK_FAILS("no layer with weights is named \"trun\"", tuned(Sgd{.groups = {{{"trun"}, 0.1}}}));
}

TEST_CASE("accumulated batches make the step of one large batch, also at an epoch's short end") {
  const Sgd sgd{.lr = 0.3, .momentum = 0.9};
  const FitOptions whole{.epochs = 2, .batch_size = 12, .clip_grad_norm = 0.5};
  FitOptions in_parts = whole;
  in_parts.batch_size = 4;
  in_parts.accumulate = 3;
  check_close(tuned(sgd, in_parts), tuned(sgd, whole), 1e-5);
}

TEST_CASE("a frozen backbone runs once for each sample, unless its input changes") {
  FitOptions options{.epochs = 80, .batch_size = 8, .freeze = {"backbone"}};
  const auto reads_and_weights = [&](bool fixed) {
    const auto data = std::make_shared<Watched>(fixed);
    TensorFile weights = tuned(Sgd{.lr = 0.1}, options, data);
    return std::pair(data->reads.load(), std::move(weights));
  };
  const auto kept = reads_and_weights(true);
  const auto afresh = reads_and_weights(false);
  check_close(kept.second, afresh.second, 1e-5);
  // While the first epoch runs, up to 16 batches are fetched ahead of it.
  CHECK(kept.first <= 22 + 16 * 8);
  CHECK(afresh.first >= 80 * 22);
  options.augment.flip = true;
  CHECK(reads_and_weights(true).first >= 80 * 22);
}

TEST_CASE("a run behind a frozen backbone resumes bit for bit, though it must compute the features anew") {
  const TemporaryFolder folder;
  const auto data = std::make_shared<Watched>(true);
  const AdamW adam{.lr = 0.1};
  FitOptions options{.epochs = 4, .batch_size = 8, .freeze = {"backbone"}};
  const TensorFile whole = tuned(adam, options, data);
  options.out = folder / "run";
  options.existing = ExistingRun::Resume;
  options.should_stop = [steps = 0]() mutable { return ++steps == 5; };
  CHECK_THROWS_AS(tuned(adam, options, data), Interrupted);
  options.should_stop = {};
  check_close(tuned(adam, options, data), whole, 0);
}

}  // namespace tarn::test
