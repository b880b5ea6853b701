#pragma once

#include "data/load.hpp"
#include "data/pairs/partners.hpp"
#include "system/parallel.hpp"
#include "system/stop_points.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {

/// Reads inputs of any sizes, each with its target in another file.
class PairReader : public PartReader {
 public:
  explicit PairReader(DataOptions given);

  std::shared_ptr<Dataset> read_training() override;
  bool find_test() override { return !options.test_path.empty() || !options.test_targets.empty(); }
  std::shared_ptr<Dataset> read_test() override;

 protected:
  using ReadPair = std::function<ImagePair(const Partners& files)>;

  virtual bool needs_targets() const { return true; }
  virtual std::vector<Partners> find_files(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                                           BadItems& bad) {
    return find_partners(inputs, targets, bad);
  }
  /// Looks at all files if it has to, and returns how to read a pair. That must not refer to the reader.
  virtual ReadPair prepare(std::vector<Partners>& files, bool for_training, BadItems& bad) = 0;
  /// Called when each pair has been read once.
  virtual void finish_part() {}

  /// Calls `take(pair, work(pair))` in order, while `work` runs on all cores. Drops the pairs for which it throws.
  template <class Work>
  static void visit_all(std::vector<Partners>& files, BadItems& bad, const Work& work, const auto& take) {
    std::vector<Partners> good;
    for (size_t first = 0; first < files.size();) {
      stop_point();
      const size_t count = std::min(4 * to_size(usable_cores()), files.size() - first);
      std::vector<std::pair<std::invoke_result_t<Work, Partners>, std::string>> results(count);
      for_each_in_parallel(count, [&](size_t i) {
        try {
          results[i].first = work(files[first + i]);
        } catch (const Error& error) {
          results[i].second = error.what();
        }
      });
      for (auto& [result, problem] : results) {
        problem.empty() ? take(good.emplace_back(files[first]), std::move(result)) : bad.add(problem);
        ++first;
      }
    }
    files = std::move(good);
  }

 private:
  std::shared_ptr<Dataset> read_part(const std::filesystem::path& inputs, const std::filesystem::path& targets,
                                     std::string_view key, bool for_training);

  /// The bytes that may still be kept.
  double room_;
};

/// For images with boxes, in VOC, YOLO or COCO files.
std::unique_ptr<PartReader> box_reader(DataOptions options);

/// For inputs with a mask each. Cells of the `ignored` value have no class.
std::unique_ptr<PartReader> mask_reader(DataOptions options, std::optional<int64_t> ignored);

/// For inputs with a clean image each, or for clean images alone, from which the inputs are made.
std::unique_ptr<PartReader> clean_image_reader(DataOptions options);

}  // namespace tarn
