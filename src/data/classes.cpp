#include "data/classes.hpp"

#include <algorithm>
#include <map>

#include "config/spelling.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

bool is_whole(const std::string& name) { return whole_number(name).has_value(); }

std::string first_place_of(const Stored& stored, size_t label) {
  for (int64_t row = 0; row < stored.labels.rows(); ++row) {
    if (stored.labels.first_of(row) == static_cast<double>(label)) return stored.place_of(row);
  }
  return stored.place_of(0);
}

}  // namespace

std::vector<std::string> find_class_names(const Stored& stored, const LabelHints& hints) {
  std::vector<std::string> names = stored.label_names;
  if (names.empty()) return stored.class_names;
  std::ranges::sort(names);
  if (!std::ranges::all_of(names, is_whole)) return names;
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return *whole_number(name); });
  const int64_t lowest = *whole_number(names.front());
  const int64_t highest = *whole_number(names.back());
  if (lowest == 0 && highest == std::ssize(names) - 1) return stored.class_names.empty() ? stored.class_names : names;
  // With gaps, numbers stand for themselves if the model has room for them, and are otherwise names like any.
  const bool fit = hints.outputs > 0 ? lowest >= 0 && highest < hints.classes() : lowest == 0;
  return fit ? std::vector<std::string>() : names;
}

std::vector<int64_t> match_classes(const Stored& stored, const std::vector<std::string>& class_names) {
  std::map<std::string, int64_t> exact;
  std::map<std::string, int64_t> any_case;
  for (size_t i = 0; i < class_names.size(); ++i) {
    exact.emplace(class_names[i], i);
    any_case.emplace(lower_case(class_names[i]), i);
  }
  const bool numbers_are_positions =
      std::ranges::none_of(class_names, is_whole) ||
      (std::ranges::all_of(stored.label_names, is_whole) && !std::ranges::all_of(class_names, is_whole));
  std::vector<int64_t> classes;
  for (const std::string& name : stored.label_names) {
    if (numbers_are_positions && is_whole(name)) {
      classes.push_back(*whole_number(name));
    } else if (exact.contains(name) || any_case.contains(lower_case(name))) {
      classes.push_back(exact.contains(name) ? exact[name] : any_case[lower_case(name)]);
    } else {
      constexpr size_t kListed = 30;
      const bool few = !class_names.empty() && class_names.size() <= kListed;
      fail("{}: the label {} is not one of the classes. {}", first_place_of(stored, classes.size()), excerpt(name),
           few ? suggest(name, class_names) : "List them in data.classes.");
    }
  }
  return classes;
}

void check_class_count(const Stored& stored, const LabelHints& hints) {
  if (hints.outputs == 0 || std::ssize(stored.label_names) <= hints.classes()) return;
  std::vector<int64_t> counts(stored.label_names.size());
  for (int64_t row = 0; row < stored.labels.rows(); ++row) {
    const double label = stored.labels.first_of(row);
    if (label >= 0 && label < static_cast<double>(counts.size())) ++counts[static_cast<size_t>(label)];
  }
  const size_t rarest = to_size(std::ranges::min_element(counts) - counts.begin());
  fail("the data has {} classes, but the model has {} outputs. The rarest is {}, with {} of the samples, as in {}",
       counts.size(), hints.outputs, excerpt(stored.label_names[rarest]), counts[rarest],
       first_place_of(stored, rarest));
}

}  // namespace tarn
