// Every pair is decoded once at the start, so that a fault shows before any training.
#include "data/pairs/pair_reader.hpp"

#include "data/images/image_files.hpp"
#include "data/normalization.hpp"
#include "data/pairs/masks.hpp"
#include "data/readers.hpp"
#include "data/splits/identity.hpp"
#include "data/values/kind.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

Example pair_of(AnyValue input, AnyValue target) {
  return {{{"input", std::move(input)}, {"target", std::move(target)}}};
}

int64_t checked_scale(const Image& input, const Image& target, const PairedFiles& files,
                      const Preprocessing& options) try {
  return scale_of(input, target, static_cast<int>(options.shape.size()) - 1);
} catch (const Error& error) {
  fail("{}: {} ({})", files.target.string(), error.what(), files.input.string());
}

/// By the inputs, or else by their targets.
OwnSplits splits_of(const UnpairedFiles& files) {
  OwnSplits splits(files.input_files, files.inputs);
  if (splits || !OwnSplits(files.target_files, files.targets)) return splits;
  BadItems later(true);
  std::map<std::filesystem::path, SplitName> stated;
  for (const auto& [input, target] : match_files(files, later)) {
    if (const SplitName split = split_below(files.targets, target); split != SplitName::None) stated[input] = split;
  }
  return {files.input_files, files.inputs, std::move(stated)};
}

class MaskReader : public PairReader {
 public:
  MaskReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) {
    if (options.noise > 0 || options.downscale > 1)
      fail(R"([data]: noise and downscale are for task = "restore". Use augment.noise and augment.scale.)");
  }

 private:
  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& bad) override {
    MaskSurvey survey;
    survey.folder = request.targets;
    read_in_parallel(
        files, bad, [&](const PairedFiles& own) { return MaskSurvey(read_mask_file(own.target, options), own.target); },
        [&](const PairedFiles& /*own*/, const MaskSurvey& one) { survey.merge(one); });
    if (files.empty()) return {};
    if (for_training || options.classes.empty()) adopt_mask_classes(survey, hints_.ignored, options, data.notes);
    const MaskClasses classes(options, hints_.ignored);
    classes.check(survey);
    return [classes, given = options](const PairedFiles& own, UnitSurvey& units) {
      Image input = read_scaled(own.input, given, given.shape[0], units);
      Mask mask{classes.apply(read_mask_file(own.target, given), own.target)};
      if (input.size() == mask.size()) return pair_of(std::move(input), std::move(mask));
      fail("{}: the mask is {}, but its input {} is {}", own.target.string(), size_text(mask.size()),
           own.input.string(), size_text(input.size()));
    };
  }
};

/// The clean image, less the cells that do not divide, and the small one that is made from it.
Example downscaled(const Image& clean, const PairedFiles& files, const Preprocessing& options) {
  const int64_t scale = options.downscale;
  const int64_t down = options.shape.size() > 2 ? scale : 1;
  if (clean.width < scale || clean.height < down) fail("{}: is smaller than data.downscale", files.input.string());
  const Image target = middle_of(clean, {clean.planes, clean.height / down * down, clean.width / scale * scale});
  return pair_of(resize(target, clean.width / scale, clean.height / down, Filter::Bicubic), target);
}

class CleanImageReader : public PairReader {
 public:
  // Outputs are in the targets' units. So that a model can add its input to them, that is normalised only on request,
  // or for a model that undoes it.
  CleanImageReader(const DataOptions& given, const TargetHints& hints) : PairReader(given, hints) {
    if (!hints.undoes_normalization && options.mean.empty()) options.mean = {0};
    if (!hints.undoes_normalization && options.std.empty()) options.std = {1};
    if (options.downscale > 1 && options.shape.size() == 4 && request.targets.empty())
      fail("[data]: downscale cannot make small volumes. Give those in path, and the large ones in targets.");
  }

 private:
  void adjust(Normalization& normalization) const override {
    if (hints_.undoes_normalization) normalization = pooled(normalization);
  }

  bool needs_targets() const override {
    return !request.targets.empty() || (options.noise == 0 && options.downscale == 1);
  }

  /// The targets get the inputs' channels, unless they differ in kind, as when grey images are to be coloured.
  void adopt_targets(const std::vector<PairedFiles>& files) {
    std::array<std::vector<std::filesystem::path>, 2> sides;
    for (const auto& [input, target] : files) {
      sides[0].push_back(input);
      sides[1].push_back(target);
    }
    const int64_t own = survey_files(sides[1], options).channels;
    if (!options.target_channels && own != survey_files(sides[0], options).channels) options.target_channels = own;
    const auto read = [&](const std::filesystem::path& file) { return read_image_file(file, options, 0).image; };
    if (options.downscale > 1) return;
    options.downscale = checked_scale(read(files[0].input), read(files[0].target), files[0], options);
    if (options.downscale > 1)
      data.notes.push_back(fmt::format("the targets are {} times as large", options.downscale));
  }

  ReadPair prepare(std::vector<PairedFiles>& files, bool for_training, BadItems& /*bad*/) override {
    if (for_training && !request.targets.empty() && !files.empty()) adopt_targets(files);
    return [given = options, has_targets = !request.targets.empty()](const PairedFiles& own, UnitSurvey& units) {
      const AnyValue input = read_scaled(own.input, given, given.shape[0], units);
      Example pair = pair_of(input, input);
      if (!own.target.empty()) {
        pair.set("target", read_scaled(own.target, given, given.target_channels.value_or(given.shape[0]), units));
      } else if (given.downscale > 1) {
        pair = downscaled(input.as<Image>(), own, given);
      }
      if (const int64_t scale = checked_scale(*pair.input(), *target_image(pair), own, given);
          scale != given.downscale) {
        fail("{}: is {} times as large as its input, but data.downscale is {}", own.target.string(), scale,
             given.downscale);
      }
      // Inputs that come with their targets have their own noise.
      if (own.target.empty() || has_targets) pair.noise = given.noise / 255;
      return pair;
    };
  }

  void finish_part(const UnitSurvey& units, bool for_training) override {
    if (for_training && options.noise > 0 && !options.white) units.check_white_is_one("noise");
  }
};

}  // namespace

PairReader::PairReader(const DataOptions& given, const TargetHints& hints)
    : SplitReader(given), hints_(hints), room_(memory_for_data(given.memory)) {
  if (options.shape.size() < 2 || options.shape.size() > 4)
    fail("model.input must be the channels and the 1 to 3 sizes of a training crop, got {}",
         Shape(options.shape).str());
}

Image PairReader::read_scaled(const std::filesystem::path& file, const Preprocessing& options, int64_t channels,
                              UnitSurvey& units) {
  return units.add_and_scale(read_image_file(file, options, channels).image, file, options);
}

Example PairReader::sized(Example example, const Preprocessing& options, Sizing sizing) {
  return sizing == Sizing::Letterbox ? letterboxed(std::move(example), Shape(options.shape), filter_of(options))
                                     : example;
}

bool PairReader::has_targets(const UnpairedFiles& files) const {
  BadItems later(true);
  return files.targets.empty() ||
         std::ranges::any_of(match_files(files, later), [](const PairedFiles& pair) { return !pair.target.empty(); });
}

std::vector<PairedFiles> PairReader::pair_files(const UnpairedFiles& files, BadItems& bad) {
  std::vector<PairedFiles> pairs = match_files(files, bad);
  if (files.targets.empty()) return pairs;
  std::erase_if(pairs, [&](const PairedFiles& pair) {
    if (pair.target.empty())
      bad.add(fmt::format("{}: has no target of that name in {}", pair.input.string(), files.targets.string()));
    return pair.target.empty();
  });
  return pairs;
}

std::optional<UnpairedFiles> PairReader::find_split(const std::filesystem::path& inputs,
                                                    const std::filesystem::path& targets, std::string_view key,
                                                    Split split) {
  if (targets.empty() && needs_targets())
    fail("[data]: {} is required: the targets for the files of {}", key, inputs.string());
  const UnpairedFiles all = list_files(inputs, targets);
  const OwnSplits splits = request.split == "position" ? OwnSplits() : splits_of(all);
  if (!splits) return split == Split::Train ? std::optional(all) : std::nullopt;
  const auto split_of_target = std::bind_front(split_below, targets);
  for (const SplitName wanted : {SplitName::Train, SplitName::Validation, SplitName::Test}) {
    if ((wanted == SplitName::Train) != (split == Split::Train) || !splits.has(wanted)) continue;
    UnpairedFiles files = all;
    std::erase_if(files.input_files, [&](const std::filesystem::path& file) { return splits.of(file) != wanted; });
    // Targets that are not sorted into splits are offered to each.
    files.has_other_splits = std::ranges::count(all.target_files, wanted, split_of_target) == 0;
    const SplitName kept = files.has_other_splits ? SplitName::None : wanted;
    std::erase_if(files.target_files, [&](const std::filesystem::path& file) { return split_of_target(file) != kept; });
    if (wanted != SplitName::Train && !has_targets(files)) continue;
    data.notes.push_back(splits.note(wanted));
    return files;
  }
  return std::nullopt;
}

const std::optional<UnpairedFiles>& PairReader::test_files() {
  if (std::exchange(has_looked_for_test_, true)) return test_files_;
  if (request.test_path.empty() && request.test_targets.empty())
    return test_files_ = find_split(request.path, request.targets, "targets", Split::Test);
  const std::filesystem::path& inputs = request.test_path.empty() ? request.path : request.test_path;
  test_files_ = find_split(inputs, request.test_targets, "test_targets", Split::Test);
  if (!test_files_) test_files_ = list_files(inputs, request.test_targets);
  return test_files_;
}

std::shared_ptr<Dataset> PairReader::read_training() {
  return read_part(find_split(request.path, request.targets, "targets", Split::Train).value(), true);
}

std::shared_ptr<Dataset> PairReader::read_test() {
  const std::optional<UnpairedFiles>& own = test_files();
  return read_part(own ? *own : find_split(request.path, request.targets, "targets", Split::Train).value(), false);
}

std::shared_ptr<Dataset> PairReader::read_part(const UnpairedFiles& unpaired, bool for_training) {
  struct Read {
    Example pair;
    UnitSurvey units;
    uint64_t identity = 0;
  };
  BadItems bad(options.skip_bad);
  std::vector<PairedFiles> files = pair_files(unpaired, bad);
  const ReadPair read_whole = prepare(files, for_training, bad);
  const auto read = [read_whole, given = options, sizing = hints_.sizing](const PairedFiles& own, UnitSurvey& units) {
    return sized(read_whole(own, units), given, sizing);
  };
  const auto read_first = [&](const PairedFiles& own) {
    Read first{{}, {}, identity_of_file(own.input)};
    first.pair = read(own, first.units);
    return first;
  };
  std::vector<LazyExample> entries;
  UnitSurvey units;
  int64_t left_on_disk = 0;
  read_in_parallel(files, bad, read_first, [&](const PairedFiles& own, const Read& first) {
    const Example& pair = first.pair;
    const Image* const target = target_image(pair);
    units.merge(first.units);
    room_ -= static_cast<double>(pair.input()->pixels.size() +
                                 (target == pair.input() || !target ? 0 : target->pixels.size()));
    entries.push_back({pair.input()->size(), own.input.string(), [pair] { return pair; }, first.identity});
    if (room_ >= 0) return;
    entries.back().get = [read, own] {
      UnitSurvey known;
      return read(own, known);
    };
    ++left_on_disk;
  });
  for_training ? units.adopt(options) : units.check_fits(options);
  finish_part(units, for_training);
  data.skipped += bad.count();
  for (std::string& note : bad.notes()) data.notes.push_back(std::move(note));
  if (entries.empty())
    fail("{}: has no pair that can be read{}", unpaired.inputs.string(),
         data.notes.empty() ? "" : "; " + data.notes.back());
  if (left_on_disk > 0 && for_training) {
    data.notes.push_back(
        fmt::format("{} of {} files do not fit data.memory, so they are decoded for each crop, which is slow",
                    left_on_disk, entries.size()));
  }
  return as_dataset(std::move(entries), Shape(options.shape), hints_.sizing);
}

std::unique_ptr<SplitReader> mask_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<MaskReader>(request, hints);
}

std::unique_ptr<SplitReader> clean_image_reader(const DataOptions& request, const TargetHints& hints) {
  return std::make_unique<CleanImageReader>(request, hints);
}

}  // namespace tarn
