#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tarn {

/// With A to Z made small, whatever the locale.
std::string lower_case(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

/// A sentence for an error about `word`: the nearest of `known` if one is near, and otherwise all of them.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

}  // namespace tarn
