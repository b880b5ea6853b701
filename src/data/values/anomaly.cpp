// Whether an image shows a defect, and where.
#include <nlohmann/json.hpp>

#include "config/text.hpp"
#include "data/images/painter.hpp"
#include "data/pairs/pair_reader.hpp"
#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"
#include "system/paths.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMaskFolder = "ground_truth";

Anomaly with_defect_mask(double score, const Image& mask) {
  Anomaly anomaly{.score = score, .map = Image::blank(mask.size(), 1)};
  const auto numbers = mask.pixel_count() * mask.channels;
  float largest = 0;
  for (int64_t at = 0; at < numbers; ++at) largest = std::max(largest, mask.at(at));
  // The edges of many published masks are smoothed.
  for (int64_t at = 0; at < numbers; ++at) {
    if (mask.at(at) > (largest > 127 ? largest / 2 : 0)) anomaly.map.set(at / mask.channels, 255);
  }
  return anomaly;
}

/// For good images, and for testing also others, which may have masks. It knows MVTec AD's layout.
class GoodImageReader : public PairReader {
 public:
  GoodImageReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) {
    refuse_made_inputs();
  }

 private:
  bool needs_targets() const override { return false; }

  /// From the folder that the user has named, on down.
  static bool lies_in(const fs::path& file, const fs::path& root, std::initializer_list<std::string_view> names) {
    const fs::path above = absolute_path(root / "").parent_path().parent_path();
    const fs::path folders = absolute_path(file).parent_path().lexically_relative(above);
    return std::ranges::any_of(folders, [&](const fs::path& folder) { return is_one_of(path_text(folder), names); });
  }

  UnpairedFiles list_files(const fs::path& inputs, const fs::path& targets) const override {
    UnpairedFiles files{inputs, {}, list_image_pairs(inputs, targets).input_files};
    std::erase_if(files.input_files, [&](const fs::path& file) { return lies_in(file, inputs, {kMaskFolder}); });
    return files;
  }

  void find_masks(std::vector<PairedFiles>& files, BadItems& bad) const {
    const fs::path root = files.front().input.parent_path().parent_path();
    fs::path masks = request.test_targets.empty() ? request.targets : request.test_targets;
    if (masks.empty() && !is_folder(masks = root / ".." / kMaskFolder)) return;
    UnpairedFiles all{root, masks, {}, list_image_files(masks), true};
    std::ranges::transform(files, std::back_inserter(all.input_files), &PairedFiles::input);
    files = match_files(all, bad);
  }

  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& bad) override {
    const bool is_test = !for_training && test_files();
    const auto is_good = [root = is_test ? test_files()->inputs : request.path](const PairedFiles& own) {
      return lies_in(own.input, root, {"good", "normal"});
    };
    if (is_test && !files.empty()) find_masks(files, bad);
    if (!is_test && std::ranges::any_of(files, is_good)) {
      if (const size_t others = std::erase_if(files, std::not_fn(is_good)); others > 0)
        data.notes.push_back(fmt::format("left out {} images that lie in no folder named good or normal", others));
    }
    return [is_test, is_good, given = options](const PairedFiles& own, UnitSurvey& units) {
      Image input = read_scaled(own.input, given, given.shape[0], units);
      Anomaly target{is_test && !is_good(own) ? 1.0 : 0.0};
      if (target.is_anomalous() && !own.target.empty()) {
        target = with_defect_mask(1, read_mask_file(own.target, given));
        check_mask_size(target.map, input, own);
      }
      return Example{{{"input", std::move(input)}, {"target", std::move(target)}}};
    };
  }
};

struct AnomalyKind : ValueKind {
  AnomalyKind() : ValueKind({.noun = "good or defective", .is_spatial = true}) {}

  std::unique_ptr<SplitReader> reader(const DataOptions& request, TargetHints hints) const override {
    return std::make_unique<GoodImageReader>(request, hints);
  }
  // An image without a target is good, as is one with a 0 or an empty mask.
  AnyValue converted(const AnyValue& other, const Shape& /*output*/) const override {
    if (!other) return Anomaly{};
    if (const Image* mask = other.kind().image(other))
      return with_defect_mask(std::ranges::count(mask->pixels, 0) < std::ssize(mask->pixels) ? 1 : 0, *mask);
    if (other.kind().traits.is_spatial) return {};
    const std::vector<float> numbers = other.kind().numbers(other).to_vector();
    return numbers.size() == 1 ? Anomaly{numbers.front() != 0 ? 1.0 : 0.0} : AnyValue();
  }

  static AnyValue with_map(const AnyValue& value, const std::function<Image(const Image&)>& change) {
    const auto& [score, threshold, map] = value.as<Anomaly>();
    return map.pixels.empty() ? value : Anomaly{score, threshold, change(map)};
  }
  AnyValue warped(const AnyValue& value, const Warp& warp) const override {
    return with_map(value, [&](const Image& map) { return warped_labels(map, warp); });
  }
  AnyValue resized(const AnyValue& value, const SpatialSize& /*from*/, const SpatialSize& to, Filter) const override {
    return with_map(value, [&](const Image& map) { return resize(map, to[2], to[1]); });
  }

  uint64_t hash(const AnyValue& value, uint64_t seed) const override {
    const auto& anomaly = value.as<Anomaly>();
    return content_hash(std::as_bytes(std::span(anomaly.map.pixels)), anomaly.is_anomalous() ? ~seed : seed);
  }

  void describe(const std::string& /*name*/, const AnyValue& value, const Classes&,
                PredictionJson& json) const override {
    const auto& anomaly = value.as<Anomaly>();
    json["score"] = anomaly.score;
    json["anomalous"] = anomaly.threshold ? PredictionJson(anomaly.is_anomalous()) : PredictionJson();
    json["threshold"] = anomaly.threshold ? PredictionJson(*anomaly.threshold) : PredictionJson();
  }
  void describe(const AnyValue& value, const Classes&, std::vector<std::string>& columns) const override {
    const auto& anomaly = value.as<Anomaly>();
    columns.emplace_back(!anomaly.threshold ? "undecided" : anomaly.is_anomalous() ? "anomalous" : "good");
    columns.push_back(fmt::format("{:.4g}", anomaly.score));
  }
  TextRows tabulated(const AnyValue& value, const Classes& classes) const override {
    TextRows table{{"verdict", "score"}, {}};
    describe(value, classes, table.back());
    return table;
  }
  const Image* pixels(const AnyValue& value) const override { return &value.as<Anomaly>().map; }

  // The heat is the same in all pictures of a model: it sets in below the threshold, is yellow there, and red beyond.
  Image drawn(const AnyValue& value, const Image& input, const Classes& /*classes*/) const override {
    const auto& [score, threshold, map] = value.as<Anomaly>();
    Painter painter(input);
    for (int64_t pixel = 0; map.size() == input.size() && pixel < map.pixel_count(); ++pixel) {
      const double heat = map.at(pixel) / map.white() / std::max(threshold.value_or(score), 1e-9);
      const auto green = static_cast<uint32_t>(220 * std::clamp(3 - 2 * heat, 0.1, 1.0));
      if (heat > 0.6) painter.blend(pixel, 0xff0000 | green << 8, std::min(heat - 0.6, 0.55));
    }
    return std::move(painter.image);
  }
};

}  // namespace

template <>
const ValueKind& kind_of<Anomaly>() {
  static const AnomalyKind kind;
  return kind;
}

}  // namespace tarn
