#pragma once

#include "data/load.hpp"

namespace tarn {

/// What a sample's label is. With `Any`, `[data]` or else the labels decide between a class and numbers.
enum class Labels : uint8_t { Any, Class, Classes, Numbers };

/// Reads samples of one shape.
Data load_samples(const Setting& config, bool test_only, Labels labels);

/// Whether a configuration's model has `word` in place of a number.
bool model_says(const Setting& config, std::string_view word);

}  // namespace tarn
