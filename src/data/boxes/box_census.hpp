#pragma once

#include <map>
#include <mutex>

#include "data/preprocessing.hpp"

namespace tarn {

/// What became of a split's boxes, by the place of their annotation.
class BoxCensus {
 public:
  /// From any thread. `given` are in the file's pixels, and `fitted` in the model's.
  void add(const std::string& place, std::span<const Box> given, std::span<const Box> fitted);
  /// Notes the boxes that were left out. For training, it throws if most are of no use.
  void report(const std::string& targets, const Preprocessing& options, bool for_training,
              std::vector<std::string>& notes) const;

 private:
  struct Counts {
    size_t given = 0;
    size_t dropped = 0;
    size_t below_a_pixel = 0;
    std::vector<double> sizes{};
  };

  std::mutex mutex_;
  std::map<std::string, Counts> by_place_;
};

}  // namespace tarn
