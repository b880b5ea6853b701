// Takes the place of protobuf.cpp in a build without the ONNX library.

#include "formats/onnx/model.hpp"
#include "tensor/fail.hpp"

namespace tarn::onnx {
namespace {

[[noreturn]] void absent() {
  fail("this build has no ONNX support. Install libonnx-dev and libprotobuf-dev, and build with TARN_WITH_ONNX=ON.");
}

}  // namespace

void require_library() { absent(); }
Model parse(std::span<const std::byte> /*bytes*/, const std::filesystem::path& /*folder*/) { absent(); }
std::vector<std::byte> serialize(const Model& /*model*/) { absent(); }
DType dtype_of_code(int64_t /*code*/) { absent(); }

}  // namespace tarn::onnx
