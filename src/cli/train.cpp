#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "cli/model_setup.hpp"

namespace tarn::cli {
namespace {

/// The `[data]` table with a path that holds from any folder, so that `tarn eval` needs only the model.
Setting data_source(const Setting& config) {
  const auto options = read_options<DataOptions>(config["data"], "[data]");
  Setting data;
  data.set("format", encode(options.format));
  data.set("path", encode(std::filesystem::absolute(options.path).lexically_normal()));
  return Setting(Setting::Table{{"data", data}});
}

}  // namespace

void train(const Arguments& arguments) {
  Model model(arguments);
  Trainer trainer(model.network, model.device, read_optimizer(model.config), read_loss(model.config));
  FitOptions options = read_fit_options(model.config);
  options.out = arguments.out.empty() ? "runs" / arguments.configs.front().stem() : arguments.out;
  const Data data = load_data(model.config);
  options.config = data_source(model.config);
  const auto history = trainer.fit(data, options);
  if (history.back().test) print_scores(*history.back().test);
}

}  // namespace tarn::cli
