#pragma once

#include "data/load.hpp"

namespace tarn {

/// Reads samples of one shape. Without `regression`, `[data]` or else the labels say whether they are classes.
Data load_samples(const Setting& config, bool test_only, std::optional<bool> regression);

/// Whether a configuration's model has `word` in place of a number.
bool model_says(const Setting& config, std::string_view word);

}  // namespace tarn
