// DeepLabCut: a table whose header has a row of "bodyparts" and one of "coords", above a row for each image.
#include "config/text.hpp"
#include "data/boxes/annotations.hpp"
#include "data/csv/fields.hpp"

namespace tarn {
namespace {

class PointTable {
 public:
  PointTable(std::string_view text, char separator, const std::string& source)
      : records_(text, separator), source_(source) {}

  /// False if there is none with this separator.
  bool read_header() {
    constexpr int kMostRows = 16;
    csv::Record parts;
    for (int rows = 0; rows < kMostRows && records_.next(row_); ++rows) {
      if (row_.filled < 3) continue;
      if (is_one_of(field(0), {"individuals"})) check_one_individual();
      if (is_one_of(field(0), {"bodyparts"})) parts = row_;
      if (!is_one_of(field(0), {"coords"}) || parts.filled == 0) continue;
      find_columns(parts);
      return true;
    }
    return false;
  }

  std::vector<Annotation> read_rows() {
    std::vector<Annotation> images;
    while (records_.next(row_)) {
      if (row_.problem != nullptr) fail("{}: {}", place(), row_.problem);
      if (row_.filled > width_) fail("{}: has {} fields, but the header has {}", place(), row_.filled, width_);
      if (images.size() * columns_.size() > kMostPoints)
        fail("{}: is past the limit of {} points", source_, kMostPoints);
      Annotation& image = images.emplace_back(Annotation{.place = place(), .point_names = names_});
      // Newer versions spread the path over three columns.
      for (size_t column = 0; column < columns_.front(); ++column) {
        if (!field(column).empty()) image.file += (image.file.empty() ? "" : "/") + field(column);
      }
      if (std::vector<double> pose = read_pose(); has_visible_point(pose)) image.poses.push_back(std::move(pose));
    }
    return images;
  }

 private:
  static constexpr size_t kMostPoints = 1 << 24;

  std::string place() const { return fmt::format("{}:{}", source_, row_.line); }
  std::string field(size_t column) const {
    return column < row_.fields.size() ? csv::text_of(row_.fields[column]) : "";
  }

  void check_one_individual() const {
    std::set<std::string> individuals;
    for (size_t column = 1; column < row_.filled; ++column) individuals.insert(field(column));
    for (const char* other : {"", "single"}) individuals.erase(other);
    if (individuals.size() > 1)
      fail("{}: has {} individuals, but the points must be those of one", place(), individuals.size());
  }

  void find_columns(const csv::Record& parts) {
    width_ = row_.filled;
    for (size_t column = 1; column < width_; ++column) {
      if (!is_one_of(field(column), {"x"})) continue;
      if (!is_one_of(field(column + 1), {"y"}) || column >= parts.filled)
        fail("{}: the x in column {} needs a name above it and a y after it", place(), column + 1);
      columns_.push_back(column);
      names_->push_back(csv::text_of(parts.fields[column]));
    }
    if (columns_.empty()) fail("{}: names no x and y", place());
  }

  std::vector<double> read_pose() {
    std::vector<double> pose;
    for (const size_t x : columns_) {
      bool is_visible = true;
      for (const size_t column : {x, x + 1}) {
        const std::optional<double> number = column < row_.filled ? numbers_.read(row_.fields[column]) : std::nullopt;
        if (!number && !is_one_of(field(column), {"", "nan", "na"}))
          fail("{}: column {} has {}, which is no number", place(), column + 1, excerpt(field(column)));
        is_visible &= number.has_value();
        pose.push_back(number.value_or(0));
      }
      pose.push_back(is_visible ? 1 : 0);
    }
    return pose;
  }

  csv::Records records_;
  csv::Record row_;
  csv::Numbers numbers_;
  const std::string& source_;
  size_t width_ = 0;
  /// For each point, the column of its x and its name.
  std::vector<size_t> columns_;
  std::shared_ptr<std::vector<std::string>> names_ = std::make_shared<std::vector<std::string>>();
};

}  // namespace

std::vector<Annotation> parse_deeplabcut(std::string_view text, const std::string& source) {
  for (const char separator : {',', ';', '\t'}) {
    if (PointTable table(utf8_text(text, source), separator, source); table.read_header()) return table.read_rows();
  }
  fail(R"({}: is no table of DeepLabCut's, whose header has rows that start with "bodyparts" and "coords")", source);
}

}  // namespace tarn
