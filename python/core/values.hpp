#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "tarn/array.hpp"
#include "tarn/config.hpp"
#include "tarn/image.hpp"

/// Copies between Python's values and Tarn's. All need the GIL.
namespace tarn::python {

namespace nb = nanobind;

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// From dicts, lists, text, numbers and paths. None is a setting that is not given.
Setting setting_of(nb::handle value);

Array array_of(const HostArray& array);
nb::object numpy_of(Array array);

/// Both have the axes `[planes, height, width, channels]`.
Image image_of(const HostArray& array);
nb::object numpy_of(Image image);

/// Bytes that are not UTF-8, as a file's name may hold, become the replacement character.
nb::str text_of(std::string_view bytes);

}  // namespace tarn::python
