#pragma once

#include "config/text.hpp"

namespace tarn {

/// A sentence for an error about `word`: the nearest of `known` if one is near, and otherwise all of them.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace tarn
