// How the model does on each class: the confusion matrix, each class's scores, and the pairs that are confused most.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tensor/numbers.hpp"
#include "train/report/parts.hpp"

namespace tarn::html {
namespace {

/// Up to this many classes the matrix is a table of counts; past it, a picture.
constexpr int64_t kMaxTableClasses = 26;
/// So that a phone's screen has a pixel for each entry of that picture.
constexpr int64_t kMaxPictureSide = 250;
constexpr size_t kMaxPairs = 10;

struct ClassScore {
  int64_t label = 0;
  int64_t samples = 0;
  int64_t predictions = 0;
  int64_t right = 0;
};

double share(int64_t part, int64_t whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

/// The opacity of an entry. The root keeps rare mistakes visible beside the diagonal.
double shade(int64_t count, int64_t samples) { return std::sqrt(share(count, samples)); }

std::vector<ClassScore> class_scores(const ConfusionMatrix& confusion) {
  std::vector<ClassScore> scores(to_size(confusion.classes));
  for (int64_t label = 0; label < confusion.classes; ++label) scores[to_size(label)].label = label;
  for (const auto& [label, prediction, count] : confusion.entries) {
    scores[to_size(label)].samples += count;
    scores[to_size(prediction)].predictions += count;
    if (label == prediction) scores[to_size(label)].right = count;
  }
  return scores;
}

std::string matrix_table(const Data& data, const ConfusionMatrix& confusion, const std::vector<ClassScore>& scores) {
  std::string table = "<tr><td>";
  for (const ClassScore& score : scores) {
    table += fmt::format(R"(<th scope="col" title="{0}"><span>{0}</span>)", class_name(data, score.label));
  }
  for (const ClassScore& score : scores) {
    table += fmt::format("\n<tr><th scope=\"row\" title=\"{0}\"><span>{0}</span>", class_name(data, score.label));
    for (int64_t column = 0; column < std::ssize(scores); ++column) {
      const int64_t count = confusion.count(score.label, column);
      const double opacity = shade(count, score.samples);
      table += count == 0 ? "<td>"
                          : fmt::format(R"(<td class="{}{}" style="--shade:{:.2f}">{})",
                                        column == score.label ? "right" : "wrong", opacity > 0.7 ? " dark" : "",
                                        opacity, count);
    }
  }
  const std::string_view size = scores.size() <= 4 ? " few" : scores.size() > 12 ? " many" : "";
  return fmt::format(R"(<div class="scroll whole"><table class="matrix{}">{}</table></div>)", size, table);
}

/// Each pixel stands for `block` by `block` entries.
std::string matrix_picture(const ConfusionMatrix& confusion, int64_t block) {
  constexpr std::array<uint8_t, 3> kRight{37, 99, 190};
  constexpr std::array<uint8_t, 3> kWrong{214, 84, 30};
  const int64_t side = ceil_div(confusion.classes, block);
  std::vector sums(to_size(side), std::vector<int64_t>(to_size(side)));
  std::vector<int64_t> right(to_size(side));
  for (const auto& [label, prediction, count] : confusion.entries) {
    sums[to_size(label / block)][to_size(prediction / block)] += count;
    if (label == prediction) right[to_size(label / block)] += count;
  }
  Image picture{side, side, 4};
  for (size_t row = 0; row < sums.size(); ++row) {
    const std::vector<int64_t>& counts = sums[row];
    const int64_t samples = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    for (size_t column = 0; column < counts.size(); ++column) {
      const int64_t count = counts[column];
      const auto& colour = column == row && 2 * right[row] >= count ? kRight : kWrong;
      picture.pixels.insert(picture.pixels.end(), colour.begin(), colour.end());
      picture.pixels.push_back(static_cast<uint8_t>(count == 0 ? 0 : std::lerp(48, 255, shade(count, samples))));
    }
  }
  return image(picture, "The confusion matrix");
}

std::string matrix_card(const Data& data, const ConfusionMatrix& confusion, const std::vector<ClassScore>& scores) {
  const int64_t classes = confusion.classes;
  const int64_t block = ceil_div(classes, kMaxPictureSide);
  return fmt::format(
      R"(<figure class="card confusion"><h3>Confusion matrix</h3>{}<figcaption>Rows are the true classes, and columns )"
      "the predictions.{}</figcaption></figure>\n",
      classes <= kMaxTableClasses ? matrix_table(data, confusion, scores) : matrix_picture(confusion, block),
      block > 1 ? fmt::format(" A dot stands for {0} by {0} classes.", block) : "");
}

std::string scores_card(const Data& data, std::vector<ClassScore> scores) {
  std::ranges::stable_sort(scores, {}, [](const ClassScore& score) {
    return std::pair(score.samples == 0, share(score.right, score.samples));
  });
  std::string rows;
  for (const auto& [label, samples, predictions, right] : scores) {
    rows += fmt::format(R"(<tr><td class="text">{}<td>{}<td class="bar" style="--share:{}">{}<td>{})"
                        "\n",
                        class_name(data, label), grouped(samples), percent(share(right, samples)),
                        samples > 0 ? percent(share(right, samples)) : "&ndash;",
                        predictions > 0 ? percent(share(right, predictions)) : "&ndash;");
  }
  return fmt::format(
      R"(<figure class="card"><h3>Each class, the weakest first</h3><div class="scroll"><table><tr><th class="text">)"
      R"(Class<th>Samples<th>Accuracy<th>Precision{}</table></div><figcaption>Precision is the share of a class's )"
      "predictions that were right.</figcaption></figure>\n",
      rows);
}

/// A picture of the matrix has no room for names, so these come with it.
std::string pairs_card(const Data& data, const Evaluation& scores) {
  std::string rows;
  for (const auto& [label, prediction, count] : commonest_confusions(scores, kMaxPairs)) {
    rows += fmt::format("<tr><td class=\"text\">{}<td class=\"text\">{}<td>{}\n", class_name(data, label),
                        class_name(data, prediction), grouped(count));
  }
  if (rows.empty()) return {};
  return fmt::format(R"(<figure class="card"><h3>Confused most often</h3><table><tr><th class="text">True class)"
                     "<th class=\"text\">Predicted<th>Samples{}</table></figure>\n",
                     rows);
}

std::string title_of(std::string figure) {
  if (figure == "iou") return "IoU";
  if (figure == "ap" || figure == "ap50") return "AP" + figure.substr(2);
  std::ranges::replace(figure, '_', ' ');
  return capitalized(figure);
}

/// For a task without a confusion matrix: each class with its colour and its scores.
std::string legend(const Job& job, const Data& data, const Evaluation& scores) {
  if (scores.per_class.empty()) return {};
  std::string table = R"(<tr><th class="text">Class)";
  for (const auto& [name, figures] : scores.per_class) table += "<th>" + escaped(title_of(name));
  for (size_t label = 0; label < to_size(job.classes.count); ++label) {
    table += "\n<tr><td class=\"text\">";
    if (!job.classes.colors.empty()) table += swatch(job.classes.colors[label]);
    table += class_name(data, static_cast<int64_t>(label));
    for (const auto& [name, figures] : scores.per_class) {
      const double figure = label < figures.size() ? figures[label] : NAN;
      table += std::isnan(figure) ? "<td>&ndash;"
                                  : fmt::format(R"(<td class="bar" style="--share:{0}">{0})", percent(figure));
    }
  }
  return fmt::format(R"(<h2>Classes</h2><figure class="card"><div class="scroll"><table>{}</table></div><figcaption>)"
                     "Over all of the test data. A class that it lacks has no score.{}</figcaption></figure>\n",
                     table, job.spec.ignored ? " Ignored pixels are grey in the targets." : "");
}

}  // namespace

std::string classes_section(const Job& job, const Data& data, const Evaluation& scores) {
  const ConfusionMatrix& confusion = scores.confusion;
  if (confusion.classes == 0) return legend(job, data, scores);
  const std::vector<ClassScore> classes = class_scores(confusion);
  const bool pictured = confusion.classes > kMaxTableClasses;
  return fmt::format(R"(<h2>Classes</h2><div class="pair{}">{}{}{}</div>)",
                     classes.size() > 12 && !pictured ? " stacked" : "", matrix_card(data, confusion, classes),
                     scores_card(data, classes), pictured ? pairs_card(data, scores) : "");
}

}  // namespace tarn::html
