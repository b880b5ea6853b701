// Every pair is decoded once at the start, so that a fault shows before any training.
#include "data/pairs/pair_reader.hpp"

#include "data/readers.hpp"
#include "data/splits/held_out.hpp"
#include "data/values/kind.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"

namespace tarn {
namespace {

/// The splits that the inputs are sorted into, or else their targets.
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

void keep_some(std::vector<PairedFiles>& files, Glance& glance) {
  size_t bytes = 0;
  for (const PairedFiles& own : files) {
    glance.add(own.input);
    bytes += to_size(status_of(own.input).value_or(FileStatus()).size);
  }
  const size_t stride = Glance::stride(files.size(), bytes, Glance::kMostPairs);
  glance.pair_stride = std::max(glance.pair_stride, stride);
  std::erase_if(files, [&](const PairedFiles& own) { return to_size(&own - files.data()) % stride != 0; });
}

}  // namespace

void check_mask_size(const Image& mask, const Image& input, const PairedFiles& files) {
  if (mask.size() == input.size()) return;
  fail("{}: the mask is {}, but its input {} is {}", path_text(files.target), size_text(mask.size()),
       path_text(files.input), size_text(input.size()));
}

PairReader::PairReader(const DataOptions& given, const TargetHints& hints)
    : SplitReader(given), hints_(hints), room_(memory_for_data(given.memory)) {
  if (options.shape.size() < 2 || options.shape.size() > 4)
    fail("model.input must be the channels and the 1 to 3 sizes of a training crop, got {}",
         Shape(options.shape).str());
}

void PairReader::refuse_made_inputs() const {
  if (options.noise > 0 || options.downscale > 1)
    fail(R"([data]: noise and downscale are for task = "restore". Use augment.noise and augment.scale.)");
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
      bad.add(fmt::format("{}: has no target of that name in {}", path_text(pair.input), path_text(files.targets)));
    return pair.target.empty();
  });
  return pairs;
}

std::optional<UnpairedFiles> PairReader::find_split(const std::filesystem::path& inputs,
                                                    const std::filesystem::path& targets, std::string_view key,
                                                    Split split) {
  if (targets.empty() && needs_targets())
    fail("[data]: {} is required: the targets for the files of {}", key, path_text(inputs));
  UnpairedFiles all = list_files(inputs, targets);
  const OwnSplits splits = request.split == "position" ? OwnSplits() : splits_of(all);
  if (!splits) return split == Split::Train ? std::optional(std::move(all)) : std::nullopt;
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
  return read_split(find_split(request.path, request.targets, "targets", Split::Train).value(), true);
}

std::shared_ptr<Dataset> PairReader::read_test() {
  const std::optional<UnpairedFiles>& own = test_files();
  return read_split(own ? *own : find_split(request.path, request.targets, "targets", Split::Train).value(), false);
}

bool PairReader::add_stretches(const PairedFiles& own, const Example& whole, int64_t files,
                               std::vector<LazyExample>& entries) {
  const Image& signal = *whole.input();
  if (options.shape.size() != 2 || signal.pixel_count() != signal.width) return false;
  std::vector<std::pair<int64_t, std::string>> starts = groups_along(own);
  if (starts.size() == 1 && starts.front().second.empty()) {
    const int64_t count = std::min(request.stretches, signal.width / options.shape[1]);
    if (count < 2 || files >= request.stretches) return false;
    for (int64_t piece = 1; piece < count; ++piece) starts.emplace_back(piece * signal.width / count, "");
  }
  for (size_t at = 0; at < starts.size(); ++at) {
    const int64_t first = starts[at].first;
    const SpatialSize size{1, 1, (at + 1 < starts.size() ? starts[at + 1].first : signal.width) - first};
    Example piece = warped_targets(whole, {signal.size(), size, {0, 0, first}});
    Image input = Image::blank(size, signal.channels, signal.type);
    std::copy_n(signal.pixels.begin() + first * signal.channels * bytes_of(signal.type), input.pixels.size(),
                input.pixels.begin());
    piece.noise = whole.noise;
    const uint64_t identity = kind_of<Image>().hash(piece.set("input", std::move(input)), 0);
    entries.push_back({size, fmt::format("{}[{}:{}]", path_text(own.input), first, first + size[2]),
                       [piece] { return piece; }, identity, starts[at].second});
  }
  return true;
}

std::shared_ptr<Dataset> PairReader::read_split(const UnpairedFiles& unpaired, bool for_training) {
  BadItems bad(options);
  std::vector<PairedFiles> files = pair_files(unpaired, bad);
  if (options.glance != nullptr) keep_some(files, *options.glance);
  const ReadPair read_whole = prepare(files, for_training, bad);
  const auto read = [read_whole, given = options, sizing = hints_.sizing](const PairedFiles& own, UnitSurvey& units) {
    Example whole = read_whole(own, units);
    return with_place(path_text(own.input), [&] { return sized(std::move(whole), given, sizing); });
  };
  const auto read_first = [&](const PairedFiles& own) {
    const uint64_t identity = identity_of_file(own.input);
    UnitSurvey own_units;
    Example pair = read(own, own_units);
    return std::tuple(std::move(pair), std::move(own_units), identity);
  };
  std::vector<LazyExample> entries;
  UnitSurvey units;
  int64_t left_on_disk = 0;
  read_in_parallel(files, bad, read_first, [&](const PairedFiles& own, const auto& first) {
    const auto& [pair, own_units, identity] = first;
    const Image* const target = target_image(pair);
    units.merge(own_units);
    if ((for_training || !test_files()) && add_stretches(own, pair, std::ssize(unpaired.input_files), entries)) return;
    room_ -= static_cast<double>(pair.input()->pixels.size() +
                                 (target == pair.input() || !target ? 0 : target->pixels.size()));
    entries.push_back({pair.input()->size(), path_text(own.input), [kept = pair] { return kept; }, identity});
    if (room_ >= 0) return;
    entries.back().get = [read, own] {
      UnitSurvey known;
      return read(own, known);
    };
    ++left_on_disk;
  });
  for_training ? units.adopt(options) : units.check_fits(options);
  finish_split(units, for_training);
  data.skipped += bad.count();
  for (std::string& note : bad.notes()) data.notes.push_back(std::move(note));
  if (entries.empty())
    fail("{}: has no pair that can be read{}", path_text(unpaired.inputs),
         data.notes.empty() ? "" : "; " + data.notes.back());
  if (left_on_disk > 0 && for_training && options.glance == nullptr) {
    data.notes.push_back(
        fmt::format("{} of {} files do not fit data.memory, so they are decoded for each crop, which is slow",
                    left_on_disk, entries.size()));
  }
  return as_dataset(std::move(entries), Shape(options.shape), hints_.sizing);
}

}  // namespace tarn
