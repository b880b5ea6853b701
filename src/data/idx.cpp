#include <zlib.h>

#include <algorithm>

#include "config/files.hpp"
#include "config/text.hpp"
#include "data/bad_items.hpp"
#include "data/readers.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

namespace fs = std::filesystem;

/// zlib reads plain and gzipped files alike.
class IdxReader {
 public:
  explicit IdxReader(const fs::path& path)
      : file_size_(open_input(path).size),
        file_(gzdopen(OpenFile(path, OpenFile::For::Reading).release(), "rb"), gzclose) {
    if (file_ == nullptr) fail("{}: cannot read", path_text(path));
  }

  /// With `as_images`, `[N, H, W]` gains a channel axis.
  Array read(bool as_images) {
    std::array<uint8_t, 4> magic{};
    read_exactly(std::as_writable_bytes(std::span(magic)));
    const DType dtype = type_of(magic);
    std::vector<int64_t> sizes;
    for (int axis = 0; axis < magic[3]; ++axis) {
      std::array<uint8_t, 4> digits{};
      read_exactly(std::as_writable_bytes(std::span(digits)));
      sizes.push_back(0);
      for (const uint8_t digit : digits) sizes.back() = sizes.back() * 256 + digit;
    }
    if (sizes.empty()) fail("holds one number, not an array");
    if (as_images && sizes.size() == 3) sizes.insert(sizes.begin() + 1, 1);
    const Shape shape(sizes);
    constexpr uint64_t kBestDeflateRatio = 1032;
    if (to_size(shape.elements()) * size_of(dtype) >
        file_size_ * (gzdirect(file_.get()) != 0 ? 1 : kBestDeflateRatio)) {
      fail("truncated: {} bytes cannot hold the {} values that its header names", file_size_, shape.str());
    }
    Array array(shape, dtype);
    read_exactly(array.bytes());
    const bool has_more = gzgetc(file_.get()) >= 0;  // reading on also makes zlib verify the checksum
    check_stream();
    if (has_more) fail("holds more than the {} values that its header names", shape.str());
    for (size_t at = 0, width = size_of(dtype); width > 1 && at < array.bytes().size(); at += width) {
      std::ranges::reverse(array.bytes().subspan(at, width));
    }
    return array;
  }

 private:
  static DType type_of(const std::array<uint8_t, 4>& magic) {
    if (magic[0] != 0 || magic[1] != 0) fail("not an IDX file");
    switch (magic[2]) {
      case 0x08: return DType::UInt8;
      case 0x09: return DType::Int8;
      case 0x0c: return DType::Int32;
      case 0x0d: return DType::Float32;
      case 0x0e: return DType::Float64;
      default: fail("the IDX element type {:#04x} is not supported", magic[2]);
    }
  }

  void check_stream() {
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_BUF_ERROR) fail("truncated: the compressed data ends early");
    if (code != Z_OK) fail("damaged: {}", zError(code));
  }

  void read_exactly(std::span<std::byte> target) {
    const size_t got = gzfread(target.data(), 1, target.size(), file_.get());
    check_stream();
    if (got < target.size()) fail("truncated: at least {} bytes are missing", target.size() - got);
  }

  uint64_t file_size_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

Array read_array(const fs::path& path, bool as_images) {
  IdxReader reader(path);
  return with_place(path_text(path), [&] { return reader.read(as_images); });
}

/// Finds a name like "t10k-images-idx3-ubyte.gz", as any of the usual downloads and unpackers spell it.
std::optional<fs::path> find_file(const fs::path& folder, Split split, std::string_view content) {
  const std::vector<fs::path> found = list_folder(folder, [&](const fs::path& entry) {
    std::vector<std::string> words = words_of(path_text(entry.filename()));
    if (has_extension(entry, {".gz"}) && words.size() > 4 && !words.end()[-2].starts_with("idx")) words.pop_back();
    if (words.size() < 4 || is_folder(entry)) return false;
    const auto last = std::span(words).last<4>();
    return split_named(last[0]) == (split == Split::Train ? SplitName::Train : SplitName::Test) && last[1] == content &&
           last[2].size() == 4 && last[2].starts_with("idx");
  });
  if (found.empty()) return std::nullopt;
  const bool unpacked_beside_archive = found.size() == 2 && found[1].stem() == found[0].filename();
  if (found.size() > 1 && !unpacked_beside_archive) {
    fail("{} and {} could both be meant. Keep one data set in the folder.", path_text(found[0]),
         path_text(found.back()));
  }
  return found.front();
}

}  // namespace

std::optional<RawDataset> read_idx(const ReadRequest& request) {
  const fs::path& folder = request.layout.path;
  const Split split = request.split;
  const auto images = find_file(folder, split, "images");
  const auto labels = find_file(folder, split, "labels");
  if (split == Split::Test && !images && !labels) return std::nullopt;
  if (!images || !labels) {
    fail("{}: the file {}-{}-ubyte, plain or with .gz, is missing", path_text(folder),
         split == Split::Train ? "train" : "t10k", images ? "labels-idx1" : "images-idx3");
  }
  ArrayView samples(read_array(*images, true));
  ArrayView classes(read_array(*labels, false));
  const bool regression = classes.type().is_floating();
  return pair_arrays(std::move(samples), std::move(classes), regression, path_text(*labels));
}

}  // namespace tarn
