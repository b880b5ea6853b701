#pragma once

#include "data/readers.hpp"

namespace tarn {

/// Reads the splits of one kind of data. What the training data decides, such as the classes and the scale, it writes
/// into `options`. The test data is read with those, and so is all that the trained model is given later.
class SplitReader {
 public:
  explicit SplitReader(const DataOptions& given) : request(given), options(given) {}
  virtual ~SplitReader() = default;

  virtual std::shared_ptr<Dataset> read_training() = 0;
  /// Whether there is test data apart from the training data.
  virtual bool find_test() = 0;
  /// Reads the test data. If there is none, it reads the training files with a trained model's options.
  virtual std::shared_ptr<Dataset> read_test() = 0;
  /// Whether the samples are images or recordings, whose files state their units.
  virtual bool reads_media() const { return true; }
  /// Has the last word on the normalisation.
  virtual void adjust(Normalization& /*normalization*/) const {}

  /// What the user wrote.
  const DataOptions request;
  Preprocessing options;
  /// Takes the notes and the count of skipped samples.
  Data data;
};

/// For samples of one shape, each with a label or some numbers.
std::unique_ptr<SplitReader> sample_reader(const DataOptions& request, const TargetHints& hints);

enum class WantedSplits : uint8_t { All, TestOnly };

/// Reads the splits, holds samples out if need be, and measures the normalisation.
Data load_splits(SplitReader& reader, WantedSplits wanted);

}  // namespace tarn
