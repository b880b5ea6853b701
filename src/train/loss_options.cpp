#include "tarn/loss.hpp"
#include "tensor/fail.hpp"
#include "train/typed_table.hpp"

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
  schema.add("gamma", gamma, "The power of the error that weighs each cell").at_least(0);
  schema.add("alpha", alpha, "If binary, the weight of positive targets; negative ones get the rest")
      .at_least(0)
      .at_most(1);
  declare_ignore_index(ignore_index, schema);
}

void CustomLoss::declare(Schema& schema) {
  schema.add("takes_classes", takes_classes, "Whether the target is classes");
}

void LossSum::declare(Schema& schema) {
  schema.add("terms", terms, "A list of losses, each with an optional factor").required();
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
  LossOptions options;
  read_typed_table(config, "loss", options);
  return options;
}

}  // namespace tarn
