#pragma once

#include "tarn/data.hpp"

/// What a run takes from given weights beside their values.
namespace tarn {

/// The classes that a trained model's outputs stand for.
struct TrainedClasses {
  /// 0 if there is no such model.
  int64_t count = 0;
  /// Empty if they are known only by number.
  std::vector<std::string> names{};
  /// The label that stands for each; empty if they count from 0.
  std::vector<int64_t> numbers{};
};

/// The `[data]` table of a Tarn model; nothing for plain weights.
Setting trained_data_table(const std::filesystem::path& weights);

/// The keys of that table with which a new run prepares its samples as the weights are used to, and holds out nothing
/// that they were trained on.
Setting inherited_keys(const Setting& trained_data, const Setting& config);
/// Throws if the run may hold out what the weights were trained on, as when their samples were not recorded.
void check_split_was_kept(const Setting& trained_data, const Setting& config, const Data& data);

/// Whether the last layer that has weights was loaded.
bool has_loaded_head(Network& network, const WeightsReport& report);

/// The classes of a network whose head was trained on data with this table.
TrainedClasses trained_classes(Network& network, const Setting& config, const Setting& trained_data);

/// Reads the configured data. If it has only some of the trained classes, and no others, it takes them all.
Data load_data_for(const Setting& config, const TrainedClasses& trained);

/// Each difference that the configuration or the data makes gets a note.
void note_other_preparation(const Setting& trained_data, Data& data);

}  // namespace tarn
