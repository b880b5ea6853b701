#include "tasks/catalog.hpp"

#include <list>
#include <mutex>

#include "config/text.hpp"
#include "data/pairs/masks.hpp"
#include "data/values/kind.hpp"
#include "tensor/fail.hpp"

namespace tarn {

TaskType classify_task();
TaskType regress_task();
TaskType multilabel_task();
TaskType segment_task();
TaskType restore_task();
TaskType detect_task();
TaskType anomaly_task();
TaskType instances_task();
TaskType keypoints_task();
TaskType raw_task();

namespace {

struct TaskRegistry {
  std::mutex mutex;
  /// The newest last. None is ever dropped, since references to them are about.
  std::list<TaskType> tasks{classify_task(), regress_task(), multilabel_task(), segment_task(),   restore_task(),
                            detect_task(),   anomaly_task(), instances_task(),  keypoints_task(), raw_task()};
};

TaskRegistry& task_registry() {
  static TaskRegistry registry;
  return registry;
}

}  // namespace

void register_task(TaskType type) {
  if (!is_valid_name(type.name) || !type.make || type.metrics.empty() || type.outputs.empty())
    fail("a task needs a name, a class, a metric and an output");
  for (const auto& [name, kind] : type.fields) {
    if (kind->traits.is_spatial == (type.sizing != Sizing::Resize)) continue;
    fail(R"(the task "{}" has {} as "{}", which needs {})", type.name, kind->traits.noun, name,
         kind->traits.is_spatial ? "Sizing::Letterbox or Sizing::Crop" : "Sizing::Resize");
  }
  auto& [mutex, tasks] = task_registry();
  const std::lock_guard lock(mutex);
  tasks.push_back(std::move(type));
}

const TaskType& find_task(const std::string& name) {
  auto& [mutex, tasks] = task_registry();
  const std::lock_guard lock(mutex);
  const TaskType* newest = nullptr;
  std::vector<std::string> names;
  for (const TaskType& task : tasks) newest = is_one_of(name, {names.emplace_back(task.name)}) ? &task : newest;
  if (newest == nullptr) fail("there is no task {}. {}", excerpt(name), suggest(name, names));
  return *newest;
}

std::vector<uint32_t> task_colors(const TaskType& task, const Setting& data, int64_t classes) {
  if (task.sizing == Sizing::Resize) return {};
  const bool skips = !task.fields.empty() && task.fields.front().kind->traits.skips_background;
  std::vector<uint32_t> colors = class_colors(data, classes + (skips ? 1 : 0));
  if (skips) colors.erase(colors.begin());
  return colors;
}

const TaskType* configured_task(const Setting& config) {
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

const TaskType& task_taking(const ValueKind& kind) {
  auto& [mutex, tasks] = task_registry();
  const std::lock_guard lock(mutex);
  for (const TaskType& task : tasks) {
    if (task.fields.size() == 1 && task.fields.front().kind == &kind) return task;
  }
  fail("no task takes {}", kind.traits.noun);
}

const TaskType& task_taking(const Dataset& data, const Shape& output, const LossOptions& loss) {
  if (data.size() < 1) fail("the data set is empty");
  const AnyValue target = first_target(data.example(0));
  if (!target) fail("{}: has no target, and no task is named", data.place_of(0));
  return task_taking(target.kind().meant(output.rank() > 1 && activation_of(loss) == Activation::Softmax));
}

}  // namespace tarn
