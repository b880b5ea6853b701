#pragma once

#include <string>
#include <vector>

namespace tarn {

/// For each name, the position of the one that it becomes in a mirror, as "left_ear" becomes "right_ear" and "pawL"
/// "pawR". Empty unless there is such a pair and each name with a side has its partner: only that shows a symmetry.
std::vector<size_t> mirror_partners(const std::vector<std::string>& names);

}  // namespace tarn
