#pragma once

#include "data/glance.hpp"
#include "train/report/parts.hpp"

/// The parts of the page of `tarn look`.
namespace tarn::html {

/// The data as training would get it, but from only some of the files.
struct Glimpse {
  Glance glance;
  /// Without a training set if it cannot be read.
  Data data;
  Preprocessing options;
  Classes classes;
  Sizing sizing = Sizing::Resize;
  Augmentation augmentation;
};

std::string counts_section(const Glimpse& glimpse, double held_out);
std::string samples_section(const Glimpse& glimpse);
std::string augmentation_section(const Glimpse& glimpse);
/// Opens as many of the files as takes a few seconds, for their sizes and near copies, and adds their faults.
std::string files_sections(Glimpse& glimpse, std::vector<std::string>& notes);

/// A card of a gallery, with a caption that is markup.
std::string card(const std::string& picture, const std::string& caption, std::string_view place);
/// Empty if the file is no picture that can be read.
std::string picture_of_file(const std::string& file, const Preprocessing& options);

}  // namespace tarn::html
