#include "tasks/catalog.hpp"

#include <mutex>

#include "config/spelling.hpp"
#include "data/text.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

struct TaskRegistry {
  std::mutex mutex;
  /// The newest first. None is ever dropped, since references to them are about.
  std::vector<std::shared_ptr<const Task>> tasks{classify_task(),   regress_task(), segment_task(), restore_task(),
                                                 multilabel_task(), detect_task(),  raw_task()};
};

TaskRegistry& task_registry() {
  static TaskRegistry registry;
  return registry;
}

}  // namespace

void register_task(std::shared_ptr<const Task> task) {
  if (task == nullptr || !is_valid_name(task->name()) || task->metrics().empty())
    fail("a task needs a name and a metric");
  auto& [mutex, tasks] = task_registry();
  const std::lock_guard lock(mutex);
  tasks.insert(tasks.begin(), std::move(task));
}

const Task& find_task(const std::string& name) {
  auto& [mutex, tasks] = task_registry();
  const std::lock_guard lock(mutex);
  std::vector<std::string> names;
  for (const auto& task : tasks) {
    if (is_one_of(name, {names.emplace_back(task->name())})) return *task;
  }
  fail("there is no task {}. {}", excerpt(name), suggest(name, names));
}

const Task* configured_task(const Setting& config) {
  const Setting& given = config["task"];
  if (!given) return nullptr;
  if (given.get_if<std::string>() == nullptr)
    given.fail(R"(task must be a name such as "segment", got )" + given.str());
  try {
    return &find_task(*given.get_if<std::string>());
  } catch (const Error& error) {
    given.fail(error.what());
  }
}

const Task& task_for(const std::string& name, const Dataset& data, const Shape& output, const LossOptions& loss) {
  if (!name.empty()) return find_task(name);
  if (data.target_size() == 0)
    return find_task(output.rank() > 2 && data.size() > 0 && data.pair(0).input != nullptr ? "detect" : "classify");
  if (output.rank() > 2 && link_of(loss) == Link::Softmax) return find_task("segment");
  if (data.pair(0).input != nullptr) fail(R"(set Data::task to "segment" or "restore" for pairs of images)");
  return find_task("regress");
}

}  // namespace tarn
