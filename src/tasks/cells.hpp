#pragma once

#include "tarn/task.hpp"

/// What the tasks with an answer for each cell share.
namespace tarn {

/// Throws unless a target has `channels` numbers for each cell of the output.
void check_cell_targets(const Head& head, const Dataset& data, int64_t channels);

/// The cells of the "target" in a row. `has_channels` says whether it has that axis.
Sides target_sides(const Row& row, bool has_channels);

/// Calls `visit(cell of the piece, cell of the whole)` for each cell.
void for_each_cell(const Piece& piece, const Sides& sides, const auto& visit) {
  for (int64_t row = 0; row < sides[0] * sides[1]; ++row) {
    const int64_t whole_row = (piece.corner[0] + row / sides[1]) * piece.whole[1] + piece.corner[1] + row % sides[1];
    for (int64_t x = 0; x < sides[2]; ++x) visit(row * sides[2] + x, whole_row * piece.whole[2] + piece.corner[2] + x);
  }
}

/// Picks the worst and the typical cases by each sample's own score, in which more is better and NaN does not count.
void pick_cases(const std::vector<double>& scores, Evaluation& evaluation);

/// Of those that are not NaN.
double mean_of(const std::vector<double>& values);

}  // namespace tarn
