#include "tarn/evaluation.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tarn/task.hpp"
#include "tensor/fail.hpp"

namespace tarn {

int64_t ConfusionMatrix::count(int64_t label, int64_t prediction) const {
  const auto place = [](const Confusion& entry) { return std::pair(entry.label, entry.prediction); };
  const auto found = std::ranges::lower_bound(entries, std::pair(label, prediction), {}, place);
  return found != entries.end() && place(*found) == std::pair(label, prediction) ? found->count : 0;
}

double Evaluation::metric(const std::string& name) const {
  if (name == "loss") return loss;
  if (name == "accuracy") return accuracy;
  if (name == "mean_absolute_error") return mean_absolute_error;
  const auto other = other_metrics.find(name);
  if (other == other_metrics.end()) fail("the scores have no metric \"{}\"", name);
  return other->second;
}

void Evaluation::set_metric(const std::string& name, double value) {
  (name == "accuracy" ? accuracy : name == "mean_absolute_error" ? mean_absolute_error : other_metrics[name]) = value;
}

std::string Evaluation::json() const {
  nlohmann::ordered_json all{{"task", task}, {"loss", loss}};
  for (const Metric& each : find_task(task).metrics) all[each.name] = metric(each.name);
  if (decision)
    all["decision"] = {
        {"threshold", decision->threshold}, {"precision", decision->precision}, {"recall", decision->recall}};
  if (!per_class.empty()) all["classes"] = class_names;
  for (const auto& [name, figures] : per_class) all[name] = figures;
  return all.dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<Confusion> commonest_confusions(const Evaluation& scores, size_t most) {
  std::vector<Confusion> entries = scores.confusion.entries;
  std::erase_if(entries, [](const Confusion& entry) { return entry.label == entry.prediction; });
  std::ranges::stable_sort(entries, std::greater(), &Confusion::count);
  entries.resize(std::min(entries.size(), most));
  return entries;
}

}  // namespace tarn
