// What the confusion matrix says: as a whole, for each class, and for the pairs that are confused most.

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

/// The matrix with each `block` by `block` entries added up.
std::vector<std::vector<int64_t>> block_sums(const ConfusionMatrix& confusion, int64_t block) {
  const size_t side = to_size(ceil_div(confusion.classes, block));
  std::vector sums(side, std::vector<int64_t>(side));
  for (const auto& [label, prediction, count] : confusion.entries) {
    sums[to_size(label / block)][to_size(prediction / block)] += count;
  }
  return sums;
}

std::string matrix_table(const Data& data, const ConfusionMatrix& confusion, const std::vector<ClassScore>& scores) {
  const auto counts = block_sums(confusion, 1);
  std::string table = "<tr><td>";
  for (const ClassScore& score : scores) {
    table += fmt::format(R"(<th scope="col" title="{0}"><span>{0}</span>)", class_name(data, score.label));
  }
  for (const ClassScore& score : scores) {
    table += fmt::format("\n<tr><th scope=\"row\" title=\"{0}\"><span>{0}</span>", class_name(data, score.label));
    for (int64_t column = 0; column < std::ssize(scores); ++column) {
      const int64_t count = counts[to_size(score.label)][to_size(column)];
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
std::string matrix_picture(const ConfusionMatrix& confusion, const std::vector<ClassScore>& scores, int64_t block) {
  constexpr std::array<uint8_t, 3> kRight{37, 99, 190};
  constexpr std::array<uint8_t, 3> kWrong{214, 84, 30};
  const auto sums = block_sums(confusion, block);
  const int64_t side = std::ssize(sums);
  Image picture{side, side, 4};
  for (int64_t first = 0; first < confusion.classes; first += block) {
    const std::vector<int64_t>& counts = sums[to_size(first / block)];
    int64_t right = 0;
    for (int64_t row = first; row < std::min(first + block, confusion.classes); ++row)
      right += scores[to_size(row)].right;
    const int64_t samples = std::accumulate(counts.begin(), counts.end(), int64_t{0});
    for (int64_t column = 0; column < side; ++column) {
      const int64_t count = counts[to_size(column)];
      const auto& colour = column == first / block && 2 * right >= count ? kRight : kWrong;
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
      classes <= kMaxTableClasses ? matrix_table(data, confusion, scores) : matrix_picture(confusion, scores, block),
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

}  // namespace

std::string classes_section(const Data& data, const Evaluation& scores) {
  const ConfusionMatrix& confusion = scores.confusion;
  if (confusion.classes == 0) return {};
  const std::vector<ClassScore> classes = class_scores(confusion);
  const bool pictured = confusion.classes > kMaxTableClasses;
  return fmt::format(R"(<h2>Classes</h2><div class="pair{}">{}{}{}</div>)",
                     classes.size() > 12 && !pictured ? " stacked" : "", matrix_card(data, confusion, classes),
                     scores_card(data, classes), pictured ? pairs_card(data, scores) : "");
}

}  // namespace tarn::html
