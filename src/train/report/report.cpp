// The frame of report.html, its headline figures and its table of layers.

#include "train/report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "config/files.hpp"
#include "config/text.hpp"
#include "formats/output_files.hpp"
#include "layers/built_in.hpp"
#include "train/report/parts.hpp"
#include "train/report/style.hpp"

namespace tarn {
namespace html {
namespace {

/// The policy makes a browser refuse scripts and requests, whatever the page holds.
constexpr std::string_view kHead = R"(<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
)";

std::string duration(double seconds) {
  if (seconds < 100) return fmt::format("{:.1f} s", seconds);
  return seconds < 6000 ? fmt::format("{:.1f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string test_figures(const Evaluation& scores, const std::vector<Metric>& metrics) {
  std::string figures;
  for (const Metric& metric : metrics) {
    if (std::isnan(scores.metric(metric.name))) continue;
    figures += headline(metric.name == "accuracy" ? "Test accuracy" : capitalized(metric.title),
                        metric.text(scores.metric(metric.name)));
  }
  return figures + headline("Test loss", rounded(scores.loss));
}

std::string test_sections(const Job& job, const Data& data, const Evaluation& scores) {
  if (!is_scored(job.spec.type)) return {};
  return classes_section(job, data, scores) + decision_section(job, scores) + mistakes_section(job, data, scores) +
         cases_section(job, data, scores);
}

std::string headline_figures(const Report& report, const EpochMetrics& kept, const std::vector<Metric>& metrics) {
  std::string figures = kept.test ? test_figures(*kept.test, metrics) : "";
  const auto add = [&](std::string_view name, const std::string& value) { figures += headline(name, value); };
  add("Train loss", rounded(kept.train_loss));
  add("Epoch kept", fmt::format("{} of {}", kept.epoch, report.history.back().epoch));
  add("Parameters", grouped(report.network.count_weights().all));
  double seconds = 0;
  for (const EpochMetrics& metrics : report.history) seconds += metrics.seconds;
  add("Time", duration(seconds));
  return fmt::format("<dl class=\"figures\">{}</dl>\n", figures);
}

/// A row for each layer. A block, or a module that is not registered, gives way to the layers in it.
std::string layer_rows(const Layer& model, const std::string& prefix) {
  const auto* network = dynamic_cast<const Network*>(&model);
  const std::vector<Layer*> children = model.children();
  std::string rows;
  for (size_t position = 0; position < (network != nullptr ? network->size() : children.size()); ++position) {
    Layer& layer = network != nullptr ? network->layer(position) : *children[position];
    const Wiring wiring = network != nullptr ? network->wiring(position) : Wiring{layer.name()};
    const Shape output = network != nullptr ? network->output_shape(position) : layer.output_shape();
    if (!layer.children().empty() && (dynamic_cast<const Network*>(&layer) != nullptr || !is_registered(layer))) {
      rows += layer_rows(layer, prefix + wiring.name + ".");
      continue;
    }
    std::vector<std::string> options = chosen_options(layer);
    if (!wiring.inputs.empty()) options.push_back("inputs=" + encode(wiring.inputs).str());
    const WeightCount weights = layer.count_weights();
    rows +=
        fmt::format(R"(<tr><td class="name">{}<td class="name">{}<td class="name">{}<td>{}{})"
                    "<td class=\"text options\">{}\n",
                    escaped(prefix + wiring.name), escaped(layer.type()), output.sample().str(),
                    weights.frozen > 0 ? R"(<span class="options">frozen</span> )" : "",
                    weights.all > 0 ? grouped(weights.all) : "", escaped(fmt::format("{}", fmt::join(options, ", "))));
  }
  return rows;
}

std::string layers_section(Layer& network) {
  const WeightCount weights = network.count_weights();
  return fmt::format(
      R"(<h2>Layers</h2><div class="card scroll whole"><table><tr><th class="name">Name<th class="name">Type)"
      R"(<th class="name">Output<th>Parameters<th class="text">Options other than the defaults)"
      R"(<tr><td class="name">input<td><td class="name">{}<td><td>{})"
      R"(<tr class="strong"><td class="name">total<td><td><td>{}<td class="text options">{}</table></div>)",
      network.sample_shape().str(), layer_rows(network, {}), grouped(weights.all),
      weights.frozen > 0 ? grouped(weights.all - weights.frozen) + " of them trained" : "");
}

}  // namespace

void write_page(const std::filesystem::path& path, const std::string& title, const std::string& body) {
  const std::string page =
      fmt::format("{0}{1}<title>{2}</title>\n<style>{3}</style>\n<body>\n<h1>{2}</h1>\n{4}\n</body>\n</html>\n",
                  kPageStart, kHead, escaped(title), kStyle, body);
  write_atomically(path, {std::as_bytes(std::span(page))});
}

}  // namespace html

void write_report(const std::filesystem::path& path, const Report& report) {
  using namespace html;
  const Data& data = report.data;
  std::string text =
      paragraphs({fmt::format("{} training samples and {} test samples, on {}.", grouped(data.train->size()),
                              data.test ? grouped(data.test->size()) : "no", report.network.device().description())}) +
      paragraphs(data.notes);
  const auto kept = std::ranges::find(report.history, report.kept_epoch, &EpochMetrics::epoch);
  if (kept != report.history.end()) {
    const Job job(report.network, report.loss, data, *data.train, report.info);
    text += headline_figures(report, *kept, job.spec.type.metrics) + curves_section(report, job.spec.type.metrics);
    if (const auto& scores = kept->test) text += test_sections(job, data, *scores);
  }
  write_page(path, report.title, text + layers_section(report.network));
}

void write_test_report(const std::filesystem::path& path, const Job& job, const Data& data, const Evaluation& scores) {
  using namespace html;
  write_page(
      path, "Test",
      fmt::format(
          "{}{}<dl class=\"figures\">{}</dl>\n{}",
          paragraphs({fmt::format("{} samples, such as {}.", grouped(data.test->size()), data.test->place_of(0))}),
          paragraphs(data.notes), test_figures(scores, job.spec.type.metrics), test_sections(job, data, scores)));
}

std::filesystem::path page_path(const std::filesystem::path& out, const char* name) {
  std::filesystem::path path = has_extension(out, {".html", ".htm"}) ? out : out / name;
  std::error_code shown_below;
  if (path != out) create_directories(out, shown_below);
  check_may_write(path, FileKind::Page, {}, {});
  return path;
}

}  // namespace tarn
