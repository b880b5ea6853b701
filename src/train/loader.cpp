#include "tarn/loader.hpp"

#include <utility>

#include "graph/recorder.hpp"
#include "tarn/layers.hpp"
#include "tarn/step.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/feed.hpp"
#include "train/prefetcher.hpp"
#include "train/sampler.hpp"

namespace tarn {
namespace {

Data loaded_part(Data data, const LoaderOptions& options) {
  if (options.test) data.train = data.test;
  if (data.train == nullptr) fail("there is no {} set", options.test ? "test" : "training");
  if (options.model == nullptr || data.task.empty()) data.task = kRawTask;
  return data;
}

FitOptions sampling_of(const LoaderOptions& options) {
  return checked(FitOptions{.epochs = options.epochs,
                            .batch_size = options.batch_size,
                            .max_steps = options.steps,
                            .shuffle = options.shuffle,
                            .augment = checked(options.augment, "the loader"),
                            .seed = options.seed},
                 "the loader");
}

}  // namespace

struct Loader::State {
  State(const Data& given, const Device& device, const LoaderOptions& wanted)
      : data(loaded_part(given, wanted)),
        options(sampling_of(wanted)),
        job(wanted.model != nullptr ? *wanted.model : no_model, find_task(data.task).loss, data, *data.train),
        batcher(job, *data.train, options.augment),
        sampler(batcher, options, single_process(), true),
        feed(batcher, device, options.batch_size),
        prepare(device, [&] { return (batch = feed.batch()).tensors(); }),
        last(options.max_steps > 0 ? options.max_steps : options.epochs * sampler.steps_per_epoch()),
        ahead(std::bind_front(&Sampler::load, &sampler), 0, last, options.batch_size * job.spec.input.elements()) {
    for (const std::string& name : std::exchange(batch, {}).names()) batch.add(name, prepare.outputs()[batch.size()]);
  }

  Data data;
  FitOptions options;
  Identity no_model;
  Job job;
  Batcher batcher;
  Sampler sampler;
  Feed feed;
  NamedTensors batch;
  /// Augments the input, and brings it into the device's layout.
  Step prepare;
  int64_t taken = 0;
  int64_t last;
  Prefetcher ahead;
};

Loader::Loader(const Data& data, const Device& device, const LoaderOptions& options)
    : state_(std::make_unique<State>(data, device, options)) {
  state_->prepare.run();
}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

bool Loader::next() {
  if (is_recording()) fail("call the loader's next() between a Step's runs, and not in its function");
  if (state_->taken == state_->last) return false;
  state_->feed.write(state_->ahead.next());
  state_->prepare.run();
  ++state_->taken;
  return true;
}

const NamedTensors& Loader::batch() const { return state_->batch; }

int64_t Loader::count() const {
  const int64_t rows = state_->options.batch_size;
  return step() == 0 ? 0
                     : std::min(rows, state_->batcher.size() - (step() - 1) % state_->sampler.steps_per_epoch() * rows);
}

int64_t Loader::step() const { return state_->taken; }
int64_t Loader::epoch() const { return ceil_div(step(), state_->sampler.steps_per_epoch()); }

}  // namespace tarn
