#pragma once

#include "tasks/job.hpp"

namespace tarn {

using Answerer = std::function<void(const Image& image, Prediction& prediction)>;

/// For a task that takes any size: runs an image in tiles, or if the task has boxes, resized with `filter`.
Answerer answerer_for(const Job& job, const Normalization& normalization, int64_t tile, Filter filter);

}  // namespace tarn
