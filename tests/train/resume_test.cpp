#include <algorithm>
#include <atomic>
#include <regex>

#include "support/stripes.hpp"
#include "train/checkpoint.hpp"

namespace tarn::test {
namespace {

/// A run that uses every kind of state.
struct Resumable : Stripes {
  Resumable() {
    options.keep_best = true;
    options.patience = 10;
    options.schedule = CosineSchedule{.warmup_steps = 2};
    options.augment = {.flip = true, .shift = 1, .cutout = 2, .mixup = 0.5};
    options.out = folder / "run";
    options.existing = ExistingRun::Resume;
  }

  void interrupt_after(int steps, const OptimizerOptions& optimizer = Adam{.lr = 0.02}) {
    options.should_stop = [&] { return --steps == 0; };
    CHECK_THROWS_AS(train(optimizer), Interrupted);
    options.should_stop = {};
  }

  std::string file(const std::string& name) const { return read_file(options.out / name); }
  std::string metrics() const { return std::regex_replace(file("metrics.jsonl"), std::regex("\"seconds.*"), ""); }

  std::map<std::string, std::string> all_files() const {
    std::map<std::string, std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(options.out))
      files[path_text(entry.path())] = read_file(entry);
    return files;
  }
};

/// Samples whose values differ with each read.
struct Noisy : Dataset {
  int64_t size() const override { return 50; }
  Shape sample_shape() const override { return {1, 6, 6}; }
  int64_t label(int64_t index) const override { return index % 3; }
  void read(int64_t /*index*/, std::span<float> values) const override {
    std::ranges::fill(values, static_cast<float>(++reads) / 1000);
  }

  mutable std::atomic<int> reads = 0;
};

}  // namespace

TEST_CASE_FIXTURE(Resumable, "a run that stops after every step ends as one that never stopped") {
  for (const OptimizerOptions& optimizer : {OptimizerOptions(AdamW{.lr = 0.3, .amsgrad = true}),
                                            OptimizerOptions(Sgd{.lr = 0.1, .momentum = 0.9, .dampening = 0.5})}) {
    options.out = folder / "whole" / std::to_string(optimizer.index());
    const TensorFile expected = train(optimizer);
    const std::string expected_metrics = metrics();
    const std::string expected_model = file("model.safetensors");

    options.out = folder / "pieces" / std::to_string(optimizer.index());
    for (int step = 0; step < 16; ++step) interrupt_after(1, optimizer);
    for (int again = 0; again < 2; ++again) {
      CHECK(train(optimizer).arrays == expected.arrays);
      CHECK(metrics() == expected_metrics);
      CHECK(file("model.safetensors") == expected_model);
      CHECK(history.at(static_cast<size_t>(kept_epoch(history, options) - 1))
                .test.value_or(Evaluation())
                .confusion.classes == 3);
    }
  }
}

TEST_CASE_FIXTURE(Resumable, "a run that max_steps cut short goes on, also on another device") {
  options.keep_best = false;
  const OptimizerOptions sgd = Sgd{.lr = 0.05, .momentum = 0.9};
  const TensorFile expected = train(sgd);
  options.out = folder / "cut";
  options.max_steps = 6;
  train(sgd);
  options.max_steps = 5;
  CHECK_FAILS("is at step 6, but this configuration ends at step 5", train(sgd));
  options.max_steps = 0;
  SUBCASE("the same") { CHECK(train(sgd).arrays == expected.arrays); }
  SUBCASE("another") {
    where = open_device(DeviceOptions{.backend = "reference"});
    check_close(train(sgd), expected, 1e-3);
  }
  CHECK(history.size() == 4);
}

TEST_CASE_FIXTURE(Resumable, "checkpoint_every saves within an epoch") {
  options.checkpoint_every = 3;
  std::vector<double> saved;
  options.should_stop = [&] {
    const auto path = options.out / "checkpoint.safetensors";
    saved.push_back(exists(path) ? read_checkpoint(path).arrays.at("run/position").to_vector<double>()[0] : 0);
    return false;
  };
  options.epochs = 2;
  train();
  CHECK(saved == std::vector<double>{0, 0, 0, 3, 4, 4, 6, 6});
}

TEST_CASE_FIXTURE(Resumable, "resuming says what differs, and changes nothing") {
  interrupt_after(6);
  const auto before = all_files();
  CHECK_FAILS("optimizer.lr was 0.02 and is 0.5", train(Adam{.lr = 0.5}));
  SUBCASE("options") {
    options.batch_size = 8;
    options.seed = 4;
    CHECK_FAILS("seed was 0 and is 4\n  train.batch_size was 16 and is 8", train());
  }
  SUBCASE("data") {
    data.train = data.test;
    CHECK_FAILS("data.samples was 50 and is 20", train());
  }
  SUBCASE("layers") {
    const auto other = make_network();
    other->add<Relu>();
    CHECK_FAILS(R"(model.layers.7.type was not set and is "relu")",
                Trainer(*other, where, Adam{.lr = 0.02}).fit(data, options));
  }
  CHECK(all_files() == before);
}

TEST_CASE_FIXTURE(Resumable, "resuming notices one changed sample, label or target in either part") {
  const auto part = [](bool regression, float last_value, float last_label) {
    Array samples = random_array({100, 1, 6, 6});
    samples.values<float>().back() = last_value;
    Array labels(regression ? Shape{100, 3} : Shape{100}, DType::Float32);
    labels.values<float>().back() = last_label;
    return make_dataset(samples, regression ? labels : labels.as(DType::Int64));
  };
  options.epochs = 1;
  for (const bool regression : {false, true}) {
    options.out = folder / (regression ? "targets" : "labels");
    data.train = data.test = part(regression, 0, 0);
    train(Sgd{}, Mse{});
    for (const std::string prefix : {"data.", "data.test_"}) {
      auto& changed = prefix == "data." ? data.train : data.test;
      changed = part(regression, 1, 0);
      CHECK_FAILS(prefix + "sample_hash was", train(Sgd{}, Mse{}));
      changed = part(regression, 0, 1);
      CHECK_FAILS(prefix + (regression ? "target_hash was" : "label_hash was"), train(Sgd{}, Mse{}));
      changed = part(regression, 0, 0);
    }
    CHECK(error_of([&] { train(Sgd{}, Mse{}); }) == "");
  }
}

TEST_CASE_FIXTURE(Resumable, "a data set that changes its samples as it reads them can be resumed") {
  data.train = std::make_shared<Noisy>();
  interrupt_after(6);
  train();
  CHECK(history.size() == 4);
}

TEST_CASE_FIXTURE(Resumable, "an overwritten run stays whole until the new one has a model, and either can go on") {
  train();
  const auto old_run = all_files();
  options.existing = ExistingRun::Overwrite;
  interrupt_after(2, Sgd{});
  for (const auto& [path, content] : old_run) CHECK(read_file(path) == content);

  options.existing = ExistingRun::Resume;
  CHECK_FAILS("checkpoint.next.safetensors: cannot resume", train(Sgd{.lr = 0.5}));
  SUBCASE("the new one") {
    interrupt_after(3, Sgd{});
    CHECK(std::ranges::count(metrics(), '\n') == 1);
    CHECK_FALSE(exists(options.out / "report.html"));
    CHECK(file("model.safetensors") != old_run.at(path_text(options.out / "model.safetensors")));
    CHECK_FAILS("checkpoint.safetensors: cannot resume", train());
  }
  SUBCASE("the old one") {
    train();
    CHECK(file("model.safetensors") == old_run.at(path_text(options.out / "model.safetensors")));
  }
  CHECK_FALSE(exists(options.out / "checkpoint.next.safetensors"));
}

TEST_CASE_FIXTURE(Resumable, "a history holds the confusion matrix of the kept epoch alone") {
  options.on_epoch = [](const EpochMetrics& metrics) { CHECK(metrics.test->confusion.classes == 3); };
  train();
  for (const EpochMetrics& metrics : history) {
    CHECK(metrics.test->confusion.entries.empty() == (metrics.epoch != kept_epoch(history, options)));
  }
}

TEST_CASE_FIXTURE(Resumable, "a folder is not overwritten unasked, or shared") {
  train();
  const auto before = all_files();
  options.existing = ExistingRun::Refuse;
  CHECK_FAILS("--overwrite", train());
  options.existing = ExistingRun::Overwrite;
  CHECK_FAILS("loss.weight has 2 values", train(Sgd{}, CrossEntropy{.weight = {1, 2}}));
  CHECK(all_files() == before);

  std::filesystem::remove(options.out / "checkpoint.safetensors");
  options.existing = ExistingRun::Resume;
  CHECK_FAILS("has no checkpoint", train());

  const auto leftover = folder.write("run/model.safetensors.77.partial", "half");
  options.existing = ExistingRun::Overwrite;
  options.epochs = 1;
  const FitOptions rival = options;
  options.on_epoch = [&](const EpochMetrics&) {
    CHECK_FAILS("another run is using", Trainer(*make_network(), where, Sgd{}).fit(data, rival));
  };
  train();
  CHECK(std::ranges::count(metrics(), '\n') == 1);
  CHECK_FALSE(exists(leftover));
}

TEST_CASE_FIXTURE(Resumable, "a checkpoint that is cut short or has any byte changed is refused") {
  interrupt_after(6);
  const std::string good = file("checkpoint.safetensors");
  const auto is_refused = [&](const std::string& content) {
    return contains(error_of([&] { read_checkpoint(folder.write("bad", content)); }), "bad: ");
  };
  CHECK_FALSE(is_refused(good));
  for (size_t at = 0; at < good.size(); ++at) {
    std::string flipped = good;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << (at * 5 + at / 8) % 8));
    CHECK_MESSAGE(is_refused(flipped), at);
    if (at % 97 == 0) CHECK_MESSAGE(is_refused(good.substr(0, at)), at);
  }
  folder.write("run/checkpoint.safetensors", good.substr(0, good.size() - 1));
  const auto before = all_files();
  CHECK_FAILS("checkpoint.safetensors: truncated", train());
  CHECK(all_files() == before);
}

#ifndef _WIN32
TEST_CASE_FIXTURE(Resumable, "a save that runs out of room leaves the last files whole") {
  interrupt_after(6);
  const auto before = all_files();
  const std::string error = error_without_room([&] { train(); });
  CHECK(contains(error, "checkpoint.safetensors: cannot write"));
  CHECK(all_files() == before);
  train();
  CHECK(history.size() == 4);
}
#endif

// The files were written by this very run, interrupted after 6 steps. They must never be written again: each format
// version keeps its own folder.
TEST_CASE_FIXTURE(Resumable, "the model and the checkpoint of format version 1 still open") {
  const std::filesystem::path fixtures = TARN_SOURCE_DIR "/tests/fixtures/version_1";
  const OptimizerOptions sgd = Sgd{.lr = 0.05, .momentum = 0.9};
  const TensorFile expected = train(sgd);

  const LoadedModel loaded = load_model(fixtures, where);
  const auto& model = loaded.network;
  const ModelInfo& info = loaded.info;
  CHECK(evaluate(*model, *data.test, info.normalization).loss ==
        doctest::Approx(history.front().test.value_or(Evaluation()).loss).epsilon(1e-4));

  options.out = folder / "old";
  std::filesystem::copy(fixtures, options.out);
  int steps = 0;
  options.should_stop = [&] { return ++steps < 0; };
  check_close(train(sgd), expected, 1e-3);
  CHECK(steps == 10);
}

}  // namespace tarn::test
