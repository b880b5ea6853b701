#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <bit>

#include "tarn/array.hpp"
#include "tarn/config.hpp"
#include "tarn/data.hpp"
#include "tarn/image.hpp"
#include "tarn/network.hpp"

/// Copies between Python's values and Tarn's. All need the GIL.
namespace tarn::python {

namespace nb = nanobind;

using HostArray = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

/// From dicts, lists, text, numbers and paths. None is a setting that is not given.
Setting setting_of(nb::handle value);

/// From a list of each layer's name, inputs and options, and the first layer that has its weights.
std::unique_ptr<Network> network_of(const nb::list& layers);

/// From the `Labelled` of _arrays.py. It reads that tuple's arrays where they lie, so the tuple must outlive it.
std::shared_ptr<const Dataset> dataset_of(const nb::tuple& labelled);

Array array_of(const HostArray& array);
nb::object numpy_of(Array array);

/// Both have the axes `[planes, height, width, channels]`.
Image image_of(const HostArray& array);
nb::object numpy_of(Image image);

/// Bytes that are not UTF-8, as a file's name may hold, become the replacement character.
nb::str text_of(std::string_view bytes);

/// Python gives an address as a number.
template <class T = void>
T* pointer_at(uintptr_t address) {
  return std::bit_cast<T*>(address);
}

auto without_gil(const auto& work) {
  const nb::gil_scoped_release released;
  return work();
}

}  // namespace tarn::python
