#pragma once

#include <fmt/format.h>

#include <cmath>

#include "support/blobs.hpp"

/// Pictures of 48x32 with an animal seen from above, and its points in all three formats.
namespace tarn::test {

/// The "snout", the "left_ear" and the "right_ear". Every fourth animal hides its right ear.
inline std::vector<Keypoint> pose_in(int64_t picture) {
  const auto number = static_cast<double>(picture);
  const double x = 24 + 12 * std::sin(1.7 * number);
  const double y = 16 + 4 * std::cos(2.9 * number);
  const auto at = [&](double turn) {
    return Keypoint{std::round(4 * (x + 7 * std::cos(number + turn))) / 4,
                    std::round(4 * (y + 7 * std::sin(number + turn))) / 4};
  };
  return {at(0), at(-2), picture % 4 == 3 ? Keypoint{.score = 0} : at(2)};
}

/// The ears look alike, so only their side tells them apart.
inline Image animal_in(int64_t picture) {
  Image image = Image::blank({1, 32, 48}, 1);
  for (double brightness = 255; const auto& [x, y, score] : pose_in(picture)) {
    for (int64_t pixel = 0; pixel < image.pixel_count(); ++pixel) {
      const int64_t row = pixel / 48;
      const double away = std::hypot(static_cast<double>(pixel % 48) - x, static_cast<double>(row) - y);
      image.set(pixel, image.at(pixel) + static_cast<float>(score * brightness * std::exp(-away * away / 8)));
    }
    brightness = 110;
  }
  return image;
}

inline std::string deeplabcut_table(const std::vector<int64_t>& pictures) {
  std::string text =
      "scorer,A,A,A,A,A,A\nbodyparts,snout,snout,left_ear,left_ear,right_ear,right_ear\ncoords,x,y,x,y,x,y\n";
  for (const int64_t picture : pictures) {
    text += fmt::format("p{}.png", picture);
    for (const auto& [x, y, score] : pose_in(picture)) text += score > 0 ? fmt::format(",{},{}", x, y) : ",,";
    text += '\n';
  }
  return text;
}

inline std::string yolo_pose(int64_t picture) {
  std::string text = "0 0.5 0.5 0.9 0.9";
  for (const auto& [x, y, score] : pose_in(picture))
    text += fmt::format(" {:.6f} {:.6f} {}", x / 48, y / 32, 2 * score);
  return text + '\n';
}

inline std::string coco_poses(int64_t pictures) {
  std::vector<std::string> images;
  std::vector<std::string> animals;
  for (int64_t i = 0; i < pictures; ++i) {
    images.push_back(fmt::format(R"({{"id": {0}, "file_name": "p{0}.png"}})", i));
    std::vector<double> numbers;
    for (const auto& [x, y, score] : pose_in(i)) numbers.insert(numbers.begin(), {x, y, 2 * score});
    animals.push_back(
        fmt::format(R"({{"image_id": {}, "category_id": 1, "keypoints": [{}]}})", i, fmt::join(numbers, ", ")));
  }
  return fmt::format(R"({{"images": [{}], "annotations": [{}], "categories": [
      {{"id": 1, "name": "mouse", "keypoints": ["right_ear", "left_ear", "snout"]}}]}})",
                     fmt::join(images, ", "), fmt::join(animals, ", "));
}

}  // namespace tarn::test
