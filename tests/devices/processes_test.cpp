// Threads stand in for processes here, so that every device is covered. tests/cli runs real ones under MPI.

#include <algorithm>
#include <condition_variable>
#include <future>

#include "support/stripes.hpp"

namespace tarn::test {
namespace {

/// As std::barrier, which in MinGW's libstdc++ 12 can sleep forever.
class Barrier {
 public:
  explicit Barrier(size_t members) : members_(members) {}

  void arrive_and_wait() {
    std::unique_lock lock(mutex_);
    const int64_t round = round_;
    ++arrived_;
    open_if_complete();
    opened_.wait(lock, [&] { return round_ != round; });
  }
  void arrive_and_drop() {
    const std::lock_guard lock(mutex_);
    --members_;
    open_if_complete();
  }

 private:
  void open_if_complete() {
    if (arrived_ < members_) return;
    arrived_ = 0;
    ++round_;
    opened_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable opened_;
  size_t members_;
  size_t arrived_ = 0;
  int64_t round_ = 0;
};

struct Meeting {
  explicit Meeting(size_t members) : barrier(members), offers(members) {}

  Barrier barrier;
  std::vector<std::span<std::byte>> offers;
};

class ThreadGroup : public ProcessGroup {
 public:
  ThreadGroup(Meeting& meeting, int64_t rank) : meeting_(meeting), rank_(rank) {}

  int64_t rank() const override { return rank_; }
  int64_t size() const override { return std::ssize(meeting_.offers); }
  void sum(std::span<double> values) override { add_up(values, size()); }
  void start_sum(std::span<float> values) override { started_.push_back(values); }
  void finish_sums() override {
    for (const std::span<float> values : std::exchange(started_, {})) add_up(values, size());
  }
  void broadcast(std::span<std::byte> bytes) override {
    add_up(std::span(reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()), 1);
  }
  void abandon() noexcept override { meeting_.barrier.arrive_and_drop(); }

 private:
  /// Sums over the first `members`.
  template <class T>
  void add_up(std::span<T> values, int64_t members) {
    meeting_.offers[static_cast<size_t>(rank_)] = std::as_writable_bytes(values);
    meeting_.barrier.arrive_and_wait();
    std::vector<T> sums(values.size());
    for (const std::span<std::byte> offer : std::span(meeting_.offers).first(static_cast<size_t>(members))) {
      if (offer.size() != values.size_bytes()) throw Error("the members ask for different sums");
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] = static_cast<T>(sums[i] + reinterpret_cast<T*>(offer.data())[i]);
    }
    meeting_.barrier.arrive_and_wait();
    std::ranges::copy(sums, values.begin());
  }

  Meeting& meeting_;
  int64_t rank_;
  std::vector<std::span<float>> started_;
};

struct Shared : Stripes {
  Shared() { options.augment = {.flip = true, .shift = 1, .cutout = 2, .mixup = 1}; }

  /// Returns the weights, on which all members must agree bit for bit.
  TensorFile train_with(size_t members, const LossOptions& loss) {
    Meeting meeting(members);
    std::vector<std::future<TensorFile>> results;
    while (results.size() < members) {
      results.push_back(std::async(std::launch::async, [&, rank = std::ssize(results)] {
        FitOptions own = options;
        own.processes = std::make_shared<ThreadGroup>(meeting, rank);
        const auto network = make_network();
        auto epochs = fit(*network, open_device(device_options()), own, loss);
        if (rank == 0) history = std::move(epochs);
        return weights_of(*network);
      }));
    }
    TensorFile first = results.front().get();
    for (size_t rank = 1; rank < members; ++rank) CHECK(results[rank].get().arrays == first.arrays);
    return first;
  }

  Sgd sgd{.lr = 0.05, .momentum = 0.9};
  std::function<std::vector<EpochMetrics>(Network&, const Device&, const FitOptions&, const LossOptions&)> fit =
      [this](Network& model, const Device& on, const FitOptions& how, const LossOptions& loss) {
        return Trainer(model, on, sgd, loss).fit(data, how);
      };
};

}  // namespace

TEST_CASE_FIXTURE(Shared, "processes compute what one does, with uneven and empty shares") {
  options.epochs = 2;
  options.clip_grad_norm = 1;
  for (const LossOptions& loss : {LossOptions(CrossEntropy{.weight = {1, 2, 5}}), LossOptions(Mse{})}) {
    const TensorFile expected = train(sgd, loss);
    const EpochMetrics alone = history.back();
    check_close(train_with(3, loss), expected, 1e-4);
    const Evaluation shared = history.back().test.value_or(Evaluation());
    CHECK(history.back().train_loss == doctest::Approx(alone.train_loss).epsilon(1e-4));
    CHECK(shared.confusion.entries == alone.test.value_or(Evaluation()).confusion.entries);
    CHECK(shared.mistakes.size() == alone.test.value_or(Evaluation()).mistakes.size());
  }
}

TEST_CASE_FIXTURE(Shared, "processes share a step of the program's own") {
  options.epochs = 2;
  options.augment.mixup = 0;
  fit = [this](Network& model, const Device& on, const FitOptions& how, const LossOptions& /*loss*/) {
    Optimizer optimizer(model, sgd);
    const Random random(on);
    const auto loss = [&](const Tensor& x, const Tensor& classes) -> Tensor {
      const Tensor logits = model(x + 0.1 * random.normal(x.shape()));
      const Tensor penalty = sum(pow(model.parameters().front().parameter->value, 2));
      return cross_entropy(logits, classes, {.weight = {1, 2, 5}}) + 0.1 * mean(logits * logits) + 0.1 * penalty;
    };
    const auto step = [&](const NamedTensors& batch) {
      return NamedTensors{{"loss", optimizer.minimize([&] { return loss(batch["input"], batch["target"]); })}};
    };
    return Trainer(model, on, {&optimizer}, step).fit(data, how);
  };
  const TensorFile expected = train_with(1, {});
  const double alone = history.back().train_loss;
  check_close(train_with(3, {}), expected, 1e-4);
  CHECK(history.back().train_loss == doctest::Approx(alone).epsilon(1e-4));
}

TEST_CASE_FIXTURE(Shared, "processes that normalise their own samples still end with one model") {
  options.epochs = 1;
  options.sync_batch_norm = false;
  const TensorFile alone = train(sgd);
  const double gap = relative_error(train_with(3, CrossEntropy{}).arrays.at("0.weight"), alone.arrays.at("0.weight"));
  CHECK(gap > 1e-3);
  CHECK(gap < 1);
}

TEST_CASE("the first bucket of gradients leaves before backward reaches the first layer") {
  Meeting meeting(2);
  Network net;
  net.add<Conv>({.out_channels = 8, .kernel_size = 3}, {.name = "first"});
  net.add<Flatten>();
  net.add<Linear>({.out_features = 1000});
  const Shape rows{4, 1, 6, 6};
  net.build(rows, device());
  Optimizer optimizer(net, Sgd{});
  TrainingStep step(net, Loss(device()), optimizer, rows, Shard::of(std::make_shared<ThreadGroup>(meeting, 0), 8));
  const std::vector<KernelInfo> kernels = step.plan().kernels();
  const auto first_bucket = std::ranges::find(kernels, "exchange", &KernelInfo::operation);
  CHECK(std::ranges::count(kernels, "exchange", &KernelInfo::operation) == 3);
  CHECK(std::ranges::count(first_bucket, kernels.end(), "conv_weight_grad", &KernelInfo::operation) == 1);
}

}  // namespace tarn::test
