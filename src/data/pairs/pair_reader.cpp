// Every pair is decoded once at the start, so that a fault shows before any training.
#include "data/pairs/pair_reader.hpp"

#include "data/images/cell_files.hpp"
#include "data/pairs/masks.hpp"
#include "data/pairs/pair_set.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

std::shared_ptr<const Image> shared(Image image) { return std::make_shared<const Image>(std::move(image)); }

int64_t checked_scale(const ImagePair& pair, const Partners& files, const DataOptions& options) try {
  return scale_of(pair, static_cast<int>(options.shape.size()) - 1);
} catch (const Error& error) {
  fail("{}: {} ({})", files.target.string(), error.what(), files.input.string());
}

class MaskReader : public PairReader {
 public:
  MaskReader(DataOptions given, std::optional<int64_t> ignored) : PairReader(std::move(given)), ignored_(ignored) {
    if (options.noise > 0 || options.downscale > 1)
      fail(R"([data]: noise and downscale are for task = "restore". Use augment.noise and augment.scale.)");
  }

 private:
  ReadPair prepare(std::vector<Partners>& files, bool for_training, BadItems& bad) override {
    MaskSurvey survey;
    visit_all(
        files, bad, [&](const Partners& own) { return MaskSurvey(read_cell_mask(own.target, options), own.target); },
        [&](const Partners& /*own*/, const MaskSurvey& one) { survey.merge(one); });
    if (files.empty()) return {};
    if (for_training || options.classes.empty()) adopt_mask_classes(survey, ignored_, options, data.notes);
    const MaskClasses classes(options, ignored_);
    classes.check(survey);
    return [classes, given = options](const Partners& own) {
      ImagePair pair{shared(read_cells(own.input, given, given.shape[0]).image),
                     shared(classes.apply(read_cell_mask(own.target, given), own.target))};
      if (pair.input->sides() == pair.target->sides()) return pair;
      fail("{}: the mask is {}, but its input {} is {}", own.target.string(), size_text(pair.target->sides()),
           own.input.string(), size_text(pair.input->sides()));
    };
  }

  std::optional<int64_t> ignored_;
};

/// The clean image, less the cells that do not divide, and the small one that is made from it.
ImagePair downscaled(const Image& clean, const Partners& files, const DataOptions& options) {
  const int64_t scale = options.downscale;
  const int64_t down = options.shape.size() > 2 ? scale : 1;
  if (clean.width < scale || clean.height < down) fail("{}: is smaller than data.downscale", files.input.string());
  const auto target = shared(middle_of(clean, {clean.planes, clean.height / down * down, clean.width / scale * scale}));
  return {shared(resize(*target, clean.width / scale, clean.height / down, Filter::Bicubic)), target};
}

class CleanImageReader : public PairReader {
 public:
  explicit CleanImageReader(DataOptions given) : PairReader(std::move(given)) {
    if (options.downscale > 1 && options.shape.size() == 4 && options.targets.empty())
      fail("[data]: downscale cannot make small volumes. Give those in path, and the large ones in targets.");
  }

 private:
  bool needs_targets() const override {
    return !options.targets.empty() || (options.noise == 0 && options.downscale == 1);
  }

  /// The targets get the inputs' channels, unless they differ in kind, as when grey images are to be coloured.
  void adopt_targets(const std::vector<Partners>& files) {
    std::array<std::vector<std::filesystem::path>, 2> sides;
    for (const auto& [input, target] : files) {
      sides[0].push_back(input);
      sides[1].push_back(target);
    }
    const int64_t own = survey_files(sides[1], options).channels;
    if (!options.target_channels && own != survey_files(sides[0], options).channels) options.target_channels = own;
    const auto read = [&](const std::filesystem::path& file) { return shared(read_cells(file, options, 0).image); };
    if (options.downscale > 1) return;
    options.downscale = checked_scale({read(files[0].input), read(files[0].target)}, files[0], options);
    if (options.downscale > 1)
      data.notes.push_back(fmt::format("the targets are {} times as large", options.downscale));
  }

  ReadPair prepare(std::vector<Partners>& files, bool for_training, BadItems& /*bad*/) override {
    if (for_training && !options.targets.empty() && !files.empty()) adopt_targets(files);
    return [given = options](const Partners& own) {
      const auto input = shared(read_cells(own.input, given, given.shape[0]).image);
      ImagePair pair{input, input};
      if (!own.target.empty()) {
        pair.target = shared(read_cells(own.target, given, given.target_channels.value_or(given.shape[0])).image);
      } else if (given.downscale > 1) {
        pair = downscaled(*input, own, given);
      }
      if (const int64_t scale = checked_scale(pair, own, given); scale != given.downscale) {
        fail("{}: is {} times as large as its input, but data.downscale is {}", own.target.string(), scale,
             given.downscale);
      }
      // Inputs that come with their targets have their own noise.
      if (own.target.empty() || !given.targets.empty()) pair.noise = given.noise / 255;
      return pair;
    };
  }
};

}  // namespace

PairReader::PairReader(DataOptions given) : PartReader(std::move(given)), room_(options.memory * 1e9) {
  if (options.shape.size() < 2 || options.shape.size() > 4)
    fail("model.input must be the channels and the 1 to 3 sizes of a training crop, got {}",
         Shape(options.shape).str());
}

std::shared_ptr<Dataset> PairReader::read_training() {
  return read_part(options.path, options.targets, "targets", true);
}

std::shared_ptr<Dataset> PairReader::read_test() {
  if (!find_test()) return read_part(options.path, options.targets, "targets", false);
  return read_part(options.test_path.empty() ? options.path : options.test_path, options.test_targets, "test_targets",
                   false);
}

std::shared_ptr<Dataset> PairReader::read_part(const std::filesystem::path& inputs,
                                               const std::filesystem::path& targets, std::string_view key,
                                               bool for_training) {
  if (targets.empty() && needs_targets())
    fail("[data]: {} is required: the targets for the files of {}", key, inputs.string());
  BadItems bad(options.skip_bad);
  std::vector<Partners> files = find_files(inputs, targets, bad);
  const ReadPair read = prepare(files, for_training, bad);
  std::vector<PairSet::Entry> entries;
  int64_t left_on_disk = 0;
  visit_all(files, bad, read, [&](const Partners& own, const ImagePair& pair) {
    room_ -= static_cast<double>(pair.input->pixels.size() +
                                 (pair.target == pair.input || !pair.target ? 0 : pair.target->pixels.size()));
    entries.push_back({pair.input->sides(), own.input.string(), [pair] { return pair; }});
    if (room_ >= 0) return;
    entries.back().get = [read, own] { return read(own); };
    ++left_on_disk;
  });
  finish_part();
  data.skipped += bad.count();
  for (std::string& note : bad.notes()) data.notes.push_back(std::move(note));
  if (entries.empty()) fail("{}: has no pair that can be read; {}", inputs.string(), data.notes.back());
  if (left_on_disk > 0 && for_training) {
    data.notes.push_back(
        fmt::format("{} of {} files do not fit data.memory, so they are decoded for each crop, which is slow",
                    left_on_disk, entries.size()));
  }
  return std::make_shared<PairSet>(std::move(entries), Shape(options.shape));
}

std::unique_ptr<PartReader> mask_reader(DataOptions options, std::optional<int64_t> ignored) {
  return std::make_unique<MaskReader>(std::move(options), ignored);
}

std::unique_ptr<PartReader> clean_image_reader(DataOptions options) {
  return std::make_unique<CleanImageReader>(std::move(options));
}

}  // namespace tarn
