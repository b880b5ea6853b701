// What a checkpoint knows its run by, and which checkpoint a run may resume.
#include <fmt/format.h>

#include <algorithm>

#include "config/typed_table.hpp"
#include "data/values/kind.hpp"
#include "formats/content_hash.hpp"
#include "formats/migration.hpp"
#include "graph/random.hpp"
#include "layers/built_in.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"
#include "train/run.hpp"

namespace tarn {
namespace {

Setting encode_hash(uint64_t hash) { return encode(fmt::format("{:016x}", hash)); }

uint64_t hash_of_labels(const Dataset& split) {
  uint64_t hash = 0;
  for (int64_t index = 0; split.target_size() == 0 && index < split.size(); ++index) {
    hash = random::derive(hash, to_size(split.label(index)));
  }
  return hash;
}

using RowReader = void (Dataset::*)(int64_t, std::span<float>) const;

/// 0 for rows that differ from one read to the next, as those of a program's Dataset that augments them do.
uint64_t hash_of_rows(const Dataset& split, RowReader read, int64_t width) {
  constexpr int64_t kRowsReadTwice = 64;
  std::vector<float> values(to_size(width));
  const auto hash_of_first = [&](int64_t rows) {
    uint64_t hash = 0;
    for (int64_t index = 0; index < std::min(rows, split.size()); ++index) {
      (split.*read)(index, values);
      hash = content_hash(std::as_bytes(std::span(values)), hash);
    }
    return hash;
  };
  if (width == 0) return 0;
  const uint64_t once = hash_of_first(kRowsReadTwice);
  return hash_of_first(kRowsReadTwice) == once ? hash_of_first(split.size()) : 0;
}

uint64_t hash_of_examples(const Dataset& split) {
  uint64_t hash = 0;
  for (int64_t index = 0; index < split.size(); ++index) {
    const Example example = split.example(index);
    hash = content_hash(std::as_bytes(std::span(&example.noise, 1)),
                        random::derive(hash, to_size(example.get<Image>("input").width)));
    for (const auto& [name, value] : example.values) hash = value.kind().hash(value, hash);
  }
  return hash;
}

/// Tells data sets apart by their sizes, training labels and normalisation, without reading their samples.
Setting outline_of(const Data& data) {
  return Setting(Setting::Table{{"samples", encode(data.train->size())},
                                {"test_samples", encode(data.test != nullptr ? data.test->size() : 0)},
                                {"label_hash", encode_hash(hash_of_labels(*data.train))},
                                {"mean", encode(data.normalization.mean)},
                                {"std", encode(data.normalization.std)}});
}

/// Hashes of all that the outline leaves out: the samples, the targets and the test labels.
Setting content_hashes(const Data& data) {
  Setting hashes;
  const auto add = [&](const std::string& prefix, const Dataset& split) {
    hashes.set(prefix + "sample_hash",
               encode_hash(hash_of_rows(split, &Dataset::read, split.sample_shape().elements())));
    if (split.example(0).input() != nullptr) hashes.set(prefix + "pair_hash", encode_hash(hash_of_examples(split)));
    hashes.set(prefix + "target_hash", encode_hash(hash_of_rows(split, &Dataset::read_target, split.target_size())));
  };
  add("", *data.train);
  if (data.test == nullptr) return hashes;
  add("test_", *data.test);
  hashes.set("test_label_hash", encode_hash(hash_of_labels(*data.test)));
  return hashes;
}

/// They say only when a run ends or saves, so a resumed run may change them.
constexpr std::array kFreeSettings{"train.epochs", "train.max_steps", "train.patience", "train.checkpoint_every",
                                   "train.minutes"};

FlatSettings with_free_settings(FlatSettings saved, const FlatSettings& now) {
  for (const char* name : kFreeSettings) {
    saved.erase(name);
    if (now.contains(name)) saved[name] = now.at(name);
  }
  return saved;
}

/// An option that a checkpoint lacks was at its default. What it says is not known is taken to be as it is now.
FlatSettings completed(FlatSettings saved, const FlatSettings& defaults, const FlatSettings& now) {
  std::vector<std::string> unknown;
  for (const auto& [name, value] : saved) {
    if (value == kUnknownSetting) unknown.push_back(name);
  }
  std::erase_if(saved, [](const auto& entry) { return entry.second == kUnknownSetting; });
  for (const auto& entry : now) {
    if (std::ranges::any_of(unknown, std::bind_front(is_within, entry.first))) saved.insert(entry);
    if (defaults.contains(entry.first)) saved.try_emplace(entry.first, defaults.at(entry.first));
  }
  return saved;
}

template <class Options>
Setting table_of(Options options) {
  return Schema::of(options).write();
}

/// For the `layers` of a table, and those within them: the defaults of their types' options.
Setting layer_defaults(const Setting& table) {
  Setting::List layers;
  for (const Setting& layer : table["layers"] ? items_of(table["layers"]) : Setting::List()) {
    const auto* type = layer["type"].get_if<std::string>();
    layers.push_back(layer_defaults(layer));
    if (const Setting own = type != nullptr ? default_options(*type) : Setting()) layers.back().merge(own);
  }
  return Setting(layers.empty() ? Setting::Table() : Setting::Table{{"layers", Setting(std::move(layers))}});
}

/// Names the keys by which a program that loads its own data could get the samples of a checkpoint again.
std::vector<std::string> other_reading(const Setting& then, const Data& data) {
  FlatSettings saved = flatten(Setting(Setting::Table{{"data", then}}));
  FlatSettings now = flatten(Setting(Setting::Table{{"data", data.settings}}));
  std::erase_if(saved, [&](const auto& entry) { return !now.contains(entry.first); });
  std::erase_if(now, [&](const auto& entry) { return !saved.contains(entry.first); });
  return differences(saved, now);
}

[[noreturn]] void refuse_to_resume(const std::filesystem::path& checkpoint, std::vector<std::string> phrases) {
  constexpr size_t kMostShown = 12;
  if (phrases.size() > kMostShown) {
    phrases[kMostShown] = fmt::format("and {} more", phrases.size() - kMostShown);
    phrases.resize(kMostShown + 1);
  }
  fail(
      "{}: cannot resume with this configuration:\n  {}\nSet these back, or start a new run with this file as "
      "--weights.",
      path_text(checkpoint), fmt::join(phrases, "\n  "));
}

}  // namespace

FlatSettings Run::describe() const {
  std::vector<std::string> frozen;
  for (const auto& [name, parameter] : network_.parameters()) {
    if (parameter->frozen) frozen.push_back(name);
  }
  Setting model(Setting::Table{{"input", encode(job_.spec.input.str())}, {"frozen", encode(frozen)}});
  Setting data = outline_of(data_);
  if (!options_.out.empty()) {
    model.merge(network_.settings());
    data.merge(content_hashes(data_));
  }
  return flatten(Setting(
      Setting::Table{{"seed", encode(static_cast<int64_t>(options_.seed))},
                     {"task", encode(job_.spec.type.name)},
                     {"model", model},
                     {"data", data},
                     {"train", table_of(options_)},
                     {"augment", table_of(options_.augment)},
                     {"loss", method_.loss ? checked_table(*method_.loss) : encode(std::string("own"))},
                     {"optimizer", method_.optimizer ? checked_table(*method_.optimizer) : encode(std::string("own"))},
                     {"schedule", checked_table(options_.schedule)}}));
}

FlatSettings Run::default_settings() const {
  const auto fresh = []<class Options>(const Options& /*own*/) { return table_of(Options()); };
  return flatten(
      Setting(Setting::Table{{"model", layer_defaults(network_.settings())},
                             {"train", table_of(FitOptions())},
                             {"augment", table_of(Augmentation())},
                             {"optimizer", method_.optimizer ? std::visit(fresh, *method_.optimizer) : Setting()}}));
}

// After an overwriting run has stopped early there are two checkpoints, and the configuration says which is meant.
void Run::resume(RunFolder& folder) {
  const std::vector<std::filesystem::path> paths = folder.checkpoints();
  if (paths.empty()) return progress_.log("there is no checkpoint yet, so the run starts from the beginning");
  std::vector<std::string> against_newest;
  for (const std::filesystem::path& path : paths) {
    const TensorFile checkpoint = read_checkpoint(path);
    const FlatSettings saved = completed(settings_in(checkpoint), default_settings(), settings_);
    if (auto phrases = differences(with_free_settings(saved, settings_), settings_); !phrases.empty()) {
      std::ranges::copy(other_reading(read_resumed_data(path), data_), std::back_inserter(phrases));
      if (against_newest.empty()) against_newest = std::move(phrases);
      continue;
    }
    state_ = restore(checkpoint, tensors());
    if (state_.step > last_step_) {
      fail("{}: is at step {}, but this configuration ends at step {}", path_text(path), state_.step, last_step_);
    }
    folder.continue_from(path);
    for (const std::string& phrase : differences(saved, settings_)) progress_.log(phrase);
    return progress_.log(fmt::format("resuming after step {}", state_.step));
  }
  refuse_to_resume(paths.front(), against_newest);
}

}  // namespace tarn
