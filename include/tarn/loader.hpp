#pragma once

#include "tarn/augmentation.hpp"
#include "tarn/data.hpp"

namespace tarn {

struct LoaderOptions {
  int64_t batch_size = 64;
  /// It stops after so many passes over the data, or with `steps` above 0, after that many batches.
  int64_t epochs = 1;
  int64_t steps = 0;
  bool shuffle = true;
  Augmentation augment{};
  uint64_t seed = 0;
  /// Whether it reads `Data::test` in place of `Data::train`.
  bool test = false;
  /// A built model. With it, the targets are those that `Data::task` makes for it, such as crops of masks.
  Layer* model = nullptr;
};

/// Batches on a device, shuffled, augmented and normalised as the Trainer's are, and read ahead on another thread.
///
/// Each batch goes into the same tensors, so a Step can read them. An epoch's last batch is therefore filled up with
/// its first samples.
class Loader {
 public:
  Loader(const Data& data, const Device& device, const LoaderOptions& options = {});
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  /// Loads the next batch; false if there is none.
  bool next();

  /// The "input", and the targets: "target", or the names that the data set has for them.
  const NamedTensors& batch() const;
  const Tensor& operator[](const std::string& name) const { return batch()[name]; }
  /// The rows of this batch that are no filling.
  int64_t count() const;
  /// The numbers of this batch and of its epoch, from 1.
  int64_t step() const;
  int64_t epoch() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tarn
