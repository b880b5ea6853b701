#include "data/class_names.hpp"

#include "config/spelling.hpp"
#include "config/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {

ClassNames::ClassNames(std::vector<std::string>& classes, const std::vector<std::string>& seen,
                       const std::set<std::string>& declared) {
  if (classes.empty()) {
    std::map<std::string, int64_t> counts;
    for (const std::string& name : seen) ++counts[name];
    std::map<std::string, std::string> commonest_spellings;
    for (const auto& [name, count] : counts) {
      std::string& spelling =
          commonest_spellings.try_emplace(declared.contains(name) ? composed(name) : folded(name), name).first->second;
      if (count > counts[spelling]) spelling = name;
    }
    for (const auto& [form, spelling] : commonest_spellings) classes.push_back(spelling);
    sort_names(classes);
  }
  if (classes.size() > kMaxClasses) fail("there are {} classes, past the limit of {}", classes.size(), kMaxClasses);
  for (const std::string& name : classes) {
    if (!positions_.try_emplace(composed(name), std::ssize(names_)).second)
      fail("the classes have {} twice", excerpt(name));
    in_any_case_.try_emplace(folded(name), std::ssize(names_));
    names_.push_back(name);
  }
}

int64_t ClassNames::find(const std::string& name, const std::string& place) const {
  constexpr size_t kListed = 30;
  if (const auto entry = positions_.find(composed(name)); entry != positions_.end()) return entry->second;
  if (const auto entry = in_any_case_.find(folded(name)); entry != in_any_case_.end()) return entry->second;
  fail("{}: {} is not one of the classes, which are the training data's or data.classes. {}", place, excerpt(name),
       names_.size() <= kListed ? suggest(name, names_) : "");
}

}  // namespace tarn
