#pragma once

#include <map>
#include <string>
#include <vector>

namespace tarn {

/// Finds classes by their names, in any letter case and Unicode form.
class ClassNames {
 public:
  static constexpr size_t kMaxClasses = 65536;

  /// If `classes` is empty, it gets the different names among `seen`, sorted.
  ClassNames(std::vector<std::string>& classes, const std::vector<std::string>& seen);

  bool has(const std::string& name) const;
  /// Throws, with `place`, if there is no such class.
  int64_t find(const std::string& name, const std::string& place) const;

 private:
  std::vector<std::string> names_;
  std::map<std::string, int64_t> positions_;
};

}  // namespace tarn
