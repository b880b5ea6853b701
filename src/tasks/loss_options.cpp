#include <algorithm>

#include "config/typed_table.hpp"
#include "tarn/loss.hpp"
#include "tasks/catalog.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

void declare_ignore_index(std::optional<int64_t>& index, Schema& schema) {
  schema.add("ignore_index", index, "A class that neither trains nor counts").at_least(INT32_MIN).at_most(INT32_MAX);
}

void declare_binary(bool& binary, Schema& schema) {
  schema.add("binary", binary, "A sigmoid for each channel and targets from 0 to 1, in place of softmax and classes");
}

}  // namespace

void CrossEntropy::declare(Schema& schema) {
  schema.add("label_smoothing", label_smoothing, "The share of the target spread over all classes")
      .at_least(0)
      .at_most(1);
  schema.add("weight", weight, "One weight per class").at_least(0);
  declare_ignore_index(ignore_index, schema);
}

void BceWithLogits::declare(Schema& schema) {
  schema.add("pos_weight", pos_weight, "The weight of positive targets: one, or one per channel").at_least(0);
}

void SmoothL1::declare(Schema& schema) { schema.add("beta", beta, "The error below which it is squared").at_least(0); }

void Dice::declare(Schema& schema) {
  declare_binary(binary, schema);
  schema.add("smooth", smooth, "Added to the overlap and to the total").above(0);
  declare_ignore_index(ignore_index, schema);
}

void Focal::declare(Schema& schema) {
  declare_binary(binary, schema);
  schema.add("gamma", gamma, "The power of the error that weighs each position").at_least(0);
  schema.add("alpha", alpha, "If binary, the weight of positive targets; negative ones get the rest")
      .at_least(0)
      .at_most(1);
  declare_ignore_index(ignore_index, schema);
}

void CustomLoss::declare(Schema& schema) {
  schema.add("takes_classes", takes_classes, "Whether the target is classes");
}

void DetectionLoss::declare(Schema& schema) {
  schema.add("box_weight", box_weight, "The weight of the boxes' overlap, beside that of the heat maps").at_least(0);
}

void LossSum::declare(Schema& schema) {
  schema.add("terms", terms, "A list of losses, each with an optional factor").required();
  declare_ignore_index(ignore_index, schema);
}

void decode(const Setting& setting, LossTerm& term) {
  const auto* entries = setting.get_if<Setting::Table>();
  if (entries == nullptr) fail(R"(must be tables such as {{ type = "dice", factor = 0.5 }}, got {})", setting.str());
  Setting::Table options = *entries;
  std::erase_if(options, [](const Setting::Entry& entry) { return entry.key == "factor"; });
  term.loss = read_loss(Setting(Setting::Table{{"loss", Setting(std::move(options), setting.place())}}));
  if (setting["factor"]) decode(setting["factor"], term.factor);
}

Setting encode(const LossTerm& term) {
  Setting table = checked_table(term.loss);
  table.set("factor", encode(term.factor));
  return table;
}

LossOptions read_loss(const Setting& config) {
  const TaskType* task = configured_task(config);
  LossOptions options = task != nullptr ? task->loss : CrossEntropy{};
  if (!config["loss"]) return options;
  Setting given = config["loss"];
  if (given.get_if<Setting::Table>() != nullptr && !given["type"]) given.set("type", checked_table(options)["type"]);
  read_typed_table(Setting(Setting::Table{{"loss", given}}), "loss", options);
  return options;
}

Activation activation_of(const LossOptions& loss) {
  return std::visit(
      []<class Kind>([[maybe_unused]] const Kind& kind) {
        if constexpr (std::is_same_v<Kind, LossSum>) {
          // Of a sum such as that of mse and bce_with_logits, the first term says what the outputs are.
          return kind.terms.empty() ? Activation::None : activation_of(kind.terms.front().loss);
        } else if constexpr (std::is_same_v<Kind, CustomLoss>) {
          return kind.takes_classes ? Activation::Softmax : Activation::None;
        } else if constexpr (requires { kind.binary; }) {
          return kind.binary ? Activation::Sigmoid : Activation::Softmax;
        } else if constexpr (std::is_same_v<Kind, BceWithLogits>) {
          return Activation::Sigmoid;
        } else {
          return std::is_same_v<Kind, CrossEntropy> ? Activation::Softmax : Activation::None;
        }
      },
      loss);
}

std::optional<int64_t> ignored_class(const LossOptions& loss) {
  const auto own = std::visit(
      [](const auto& kind) -> std::optional<int64_t> {
        if constexpr (requires { kind.ignore_index; }) return kind.ignore_index;
        return std::nullopt;
      },
      loss);
  const auto* sum = std::get_if<LossSum>(&loss);
  if (own || sum == nullptr || sum->terms.empty()) return own;
  const auto first = ignored_class(sum->terms.front().loss);
  const auto agrees = [&](const LossTerm& term) { return ignored_class(term.loss) == first; };
  return std::ranges::all_of(sum->terms, agrees) ? first : std::nullopt;
}

Shape target_shape(const LossOptions& loss, const Shape& output) {
  return activation_of(loss) == Activation::Softmax ? output.sample().sample().batched(output.batch()) : output;
}

}  // namespace tarn
