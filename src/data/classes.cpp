#include "data/classes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "config/text.hpp"
#include "tensor/elements.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using LabelNumbers = std::vector<int64_t>;

/// An error lists no more classes than these.
constexpr size_t kListedClasses = 30;

/// Empty unless all names are whole numbers.
LabelNumbers as_numbers(const std::vector<std::string>& names) {
  LabelNumbers numbers;
  for (const std::string& name : names) {
    const auto number = whole_number(name);
    if (!number) return {};
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<std::string> as_names(const LabelNumbers& numbers) {
  std::vector<std::string> names(numbers.size());
  std::ranges::transform(numbers, names.begin(), [](int64_t number) { return std::to_string(number); });
  return names;
}

LabelNumbers counting_from(int64_t first, int64_t count) {
  LabelNumbers numbers(to_size(count));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

/// The different labels, rising. Empty unless all are whole numbers.
LabelNumbers numbers_in(const RawDataset& raw) {
  const LabelNumbers named = as_numbers(raw.label_names);
  std::set<int64_t> numbers(named.begin(), named.end());
  for (int64_t row = 0; raw.label_names.empty() && row < raw.labels.rows(); ++row) {
    numbers.insert(round_to<int64_t>(raw.labels.first_of(row)));
  }
  return {numbers.begin(), numbers.end()};
}

bool are_positions(const LabelNumbers& numbers, int64_t classes) {
  return std::ranges::all_of(numbers, [&](int64_t number) { return number >= 0 && number < classes; });
}

/// The number of each class, for rising labels that are no positions but count from 1 or fill the classes. Else empty.
LabelNumbers numbers_of_classes(const LabelNumbers& labels, int64_t classes) {
  if (are_positions(labels, classes)) return {};
  if (labels.front() >= 1 && labels.back() == classes) return counting_from(1, classes);
  return std::ssize(labels) == classes ? labels : LabelNumbers();
}

/// Where classes are named by other numbers than their positions, the labels of an array could mean either.
LabelNumbers numbers_among_names(const RawDataset& raw, const std::vector<std::string>& class_names,
                                 std::vector<std::string>& notes) {
  LabelNumbers names = as_numbers(class_names);
  if (are_positions(names, std::ssize(names))) return {};
  const std::set<int64_t> known(names.begin(), names.end());
  const bool named = std::ranges::all_of(numbers_in(raw), [&](int64_t label) { return known.contains(label); });
  notes.push_back(fmt::format("{}: labels like this one are taken as {}, unless data.label_numbers is set",
                              raw.place_of(0), named ? "the names of the classes" : "positions from 0"));
  return named ? names : counting_from(0, std::ssize(names));
}

/// Of names that differ only in Unicode form, the composed one stays. A name with one spelling keeps it.
std::vector<std::string> distinct_names(const std::vector<std::string>& names) {
  std::map<std::string, std::string> spellings;
  for (const std::string& name : names) {
    const auto [entry, is_new] = spellings.try_emplace(composed(name), name);
    if (!is_new) entry->second = entry->first;
  }
  std::vector<std::string> distinct;
  distinct.reserve(spellings.size());
  for (const auto& entry : spellings) distinct.push_back(entry.second);
  std::ranges::sort(distinct);
  return distinct;
}

std::string first_place_of(const RawDataset& raw, size_t label) {
  for (int64_t row = 0; row < raw.labels.rows(); ++row) {
    if (raw.labels.first_of(row) == static_cast<double>(label)) return raw.place_of(row);
  }
  return raw.place_of(0);
}

/// For more classes than the model has, the error names the rarest, which may be a slip.
void check_class_count(const RawDataset& raw, const TargetHints& hints) {
  if (hints.outputs == 0) return;
  const std::vector<std::string> names = distinct_names(raw.label_names);
  if (names.size() == 1 && !is_whole(names.front())) {
    fail("{}: every sample has the class {}. Check data.path and data.label, or name all classes in data.classes.",
         raw.place_of(0), excerpt(names.front()));
  }
  if (std::ssize(names) <= hints.classes()) return;
  const std::vector<int64_t> counts = count_labels(raw);
  const size_t rarest = to_size(std::ranges::min_element(counts) - counts.begin());
  fail("the data has {} classes, but the model has {} outputs. The rarest is {}, with {} of the samples, as in {}{}",
       names.size(), hints.outputs, excerpt(raw.label_names[rarest]), counts[rarest], first_place_of(raw, rarest),
       raw.label_position ? ". If that is the wrong column, set data.label." : "");
}

/// The class of each of the label names.
std::vector<int64_t> match_classes(const RawDataset& raw, const std::vector<std::string>& class_names,
                                   const LabelNumbers& label_numbers) {
  const ClassNames known(class_names);
  const std::set<std::string> exact(class_names.begin(), class_names.end());
  std::map<int64_t, int64_t> numbered;
  for (size_t i = 0; i < label_numbers.size(); ++i) numbered.emplace(label_numbers[i], i);
  const bool all_named = std::ranges::all_of(raw.label_names, [&](const auto& name) { return exact.contains(name); });
  const bool numbers_are_positions =
      std::ranges::none_of(class_names, is_whole) ||
      (!all_named && std::ranges::all_of(raw.label_names, is_whole) && !std::ranges::all_of(class_names, is_whole));
  std::vector<int64_t> classes;
  for (const std::string& name : raw.label_names) {
    const auto number = whole_number(name);
    if (number && !numbered.empty()) {
      if (!numbered.contains(*number)) {
        fail("{}: the label {} is not one of those that stand for the classes, {} (data.label_numbers)",
             first_place_of(raw, classes.size()), name, some_of(as_names(label_numbers)));
      }
      classes.push_back(numbered[*number]);
    } else if (number && numbers_are_positions) {
      classes.push_back(*number);
    } else if (const auto position = known.position_of(name)) {
      classes.push_back(*position);
    } else {
      const bool few = !class_names.empty() && class_names.size() <= kListedClasses;
      fail("{}: the label {} is not one of the classes. {}", first_place_of(raw, classes.size()), excerpt(name),
           few ? suggest(name, class_names) : "List them in data.classes.");
    }
  }
  return classes;
}

/// The class names for data that has not been given any. Empty if its labels simply count from 0.
std::vector<std::string> find_class_names(const RawDataset& raw, const TargetHints& hints) {
  std::vector<std::string> names = distinct_names(raw.label_names);
  if (names.empty()) return raw.class_names;
  if (!std::ranges::all_of(names, is_whole)) return names;
  std::ranges::stable_sort(names, {}, whole_number);
  const LabelNumbers numbers = as_numbers(names);
  if (numbers == counting_from(0, std::ssize(names))) return raw.class_names.empty() ? raw.class_names : names;
  // With gaps, numbers stand for themselves if the model has room for them, and are otherwise names like any.
  if (hints.outputs > 0 ? are_positions(numbers, hints.classes()) : numbers.front() == 0) return {};
  const LabelNumbers all = numbers_of_classes(numbers, hints.classes());
  return all.size() > names.size() ? as_names(all) : names;
}

bool has_one_target(const Dataset& dataset) {
  std::vector<float> first(to_size(dataset.target_size()));
  std::vector<float> other = first;
  dataset.read_target(0, first);
  for (int64_t index = 1; index < dataset.size(); ++index) {
    dataset.read_target(index, other);
    if (other != first) return false;
  }
  return true;
}

}  // namespace

ClassNames::ClassNames(const std::vector<std::string>& classes) : names_(classes) {
  for (size_t i = 0; i < classes.size(); ++i) {
    exact_.emplace(classes[i], i);
    any_form_.emplace(composed(classes[i]), i);
    any_case_.emplace(folded(classes[i]), i);
  }
}

std::optional<int64_t> ClassNames::position_of(const std::string& name) const {
  if (const auto entry = exact_.find(name); entry != exact_.end()) return entry->second;
  if (const auto entry = any_form_.find(composed(name)); entry != any_form_.end()) return entry->second;
  if (const auto entry = any_case_.find(folded(name)); entry != any_case_.end()) return entry->second;
  return std::nullopt;
}

int64_t ClassNames::find(const std::string& name, const std::string& place) const {
  if (const auto position = position_of(name)) return *position;
  fail("{}: {} is not one of the classes, which are the training data's or data.classes. {}", place, excerpt(name),
       names_.size() <= kListedClasses ? suggest(name, names_) : "");
}

ClassNames settle_classes(std::vector<std::string>& classes, const std::vector<std::string>& seen,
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
  for (std::set<std::string> forms; const std::string& name : classes) {
    if (!forms.insert(composed(name)).second) fail("the classes have {} twice", excerpt(name));
  }
  return ClassNames(classes);
}

void adopt_classes(const RawDataset& train, const TargetHints& hints, Preprocessing& options,
                   std::vector<std::string>& notes) {
  if (!options.label_numbers.empty()) return;
  const LabelNumbers labels = numbers_in(train);
  const bool plain_numbers = train.label_names.empty();
  if (!as_numbers(options.classes).empty()) {
    if (plain_numbers) options.label_numbers = numbers_among_names(train, options.classes, notes);
    return;
  }
  if (!options.classes.empty()) {
    options.label_numbers = numbers_of_classes(labels, std::ssize(options.classes));
  } else if (plain_numbers && train.class_names.empty()) {
    if (hints.outputs > 0) options.label_numbers = numbers_of_classes(labels, hints.classes());
    if (hints.outputs == 0 && labels.front() < 0) options.label_numbers = labels;
    options.classes = as_names(options.label_numbers);
  } else {
    check_class_count(train, hints);
    options.classes = find_class_names(train, hints);
  }
  const LabelNumbers numbers = options.label_numbers.empty() ? as_numbers(options.classes) : options.label_numbers;
  if (!are_positions(numbers, std::ssize(numbers))) {
    notes.push_back(fmt::format("the labels {} stand for the classes in this order, unless data.label_numbers is set",
                                some_of(as_names(numbers))));
  }
}

void adopt_test_classes(const RawDataset& test, const TargetHints& hints, Preprocessing& options,
                        std::vector<std::string>& notes) {
  if (!options.classes.empty() || std::ranges::all_of(test.label_names, is_whole)) return;
  options.classes = find_class_names(test, hints);
  if (hints.outputs > 0 && std::ssize(options.classes) != hints.classes()) {
    fail("{}: the data has {} classes, and the model has {} without names. List those in data.classes.",
         test.place_of(0), options.classes.size(), hints.classes());
  }
  notes.emplace_back("data.classes is not set, so the classes are taken in the order of their names");
}

std::shared_ptr<Dataset> with_classes(RawDataset raw, const Preprocessing& options, std::vector<std::string>& notes) {
  LabelNumbers numbers = options.label_numbers;
  if (!raw.regression && raw.label_names.empty()) {
    if (numbers.empty()) numbers = numbers_among_names(raw, options.classes, notes);
    const ArrayView labels = raw.labels;
    if (!numbers.empty()) {
      name_labels(raw, [&](int64_t row) { return std::to_string(round_to<int64_t>(labels.first_of(row))); });
    }
  }
  std::vector<int64_t> classes = match_classes(raw, options.classes, numbers);
  return as_dataset(std::move(raw), std::move(classes));
}

void note_missing_classes(const Dataset& dataset, Split split, const std::vector<std::string>& class_names,
                          const TargetHints& hints, std::vector<std::string>& notes) {
  const std::string_view split_name = split == Split::Train ? "training" : "test";
  if (dataset.target_size() > 0) {
    if (has_one_target(dataset))
      notes.push_back(fmt::format("warning: all {} samples have the same target", split_name));
    return;
  }
  std::set<int64_t> present;
  for (int64_t index = 0; index < dataset.size(); ++index) present.insert(dataset.label(index));
  const auto name_of_class = [&](int64_t label) {
    return label >= 0 && label < std::ssize(class_names) ? excerpt(class_names[to_size(label)]) : std::to_string(label);
  };
  if (present.size() == 1) {
    notes.push_back(fmt::format("warning: the {} data has only one class, {}, so the accuracy says little", split_name,
                                name_of_class(*present.begin())));
  }
  if (split == Split::Test) return;
  const int64_t classes = class_names.empty() ? hints.classes() : std::ssize(class_names);
  const int64_t absent = classes - std::distance(present.lower_bound(0), present.lower_bound(classes));
  int64_t first = 0;
  while (present.contains(first)) ++first;
  if (absent > 0) {
    notes.push_back(fmt::format("the training data has no samples of the class {}{}", name_of_class(first),
                                absent > 1 ? fmt::format(", nor of {} more", absent - 1) : ""));
  }
}

}  // namespace tarn
