#include "tarn/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <optional>

#include "config/files.hpp"
#include "formats/safetensors_index.hpp"
#include "system/paths.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

/// A model's metadata has a name, a mean and a deviation for each of up to a million columns.
constexpr uint64_t kMaxHeaderBytes = 1 << 30;
/// Each takes many times its bytes in memory, which a long string does not.
constexpr int64_t kMaxHeaderItems = 1 << 23;
/// In the order of DType.
constexpr std::array<std::string_view, 8> kTypeNames{"F32", "F64", "F16", "BF16", "I64", "I32", "I8", "U8"};

/// What a header says of a tensor.
struct Described {
  std::string type;
  uint64_t begin;
  uint64_t end;
  /// These are set only if Tarn reads the type.
  std::optional<DType> dtype{};
  Shape shape{};
};

Described describe_tensor(const std::string& name, const json& fields) try {
  const auto whole_numbers = [&](const char* key) {
    if (!std::ranges::all_of(fields.at(key), &json::is_number_unsigned)) fail("its {} must be whole numbers", key);
    return fields.at(key);
  };
  const auto [begin, end] = whole_numbers("data_offsets").get<std::array<uint64_t, 2>>();
  Described tensor{.type = fields.at("dtype").get<std::string>(), .begin = begin, .end = end};
  if (end < begin) fail("bytes {} to {} do not hold a tensor", begin, end);
  const auto* const type = std::ranges::find(kTypeNames, tensor.type);
  if (type == kTypeNames.end()) return tensor;
  tensor.shape = Shape(whole_numbers("shape").get<std::vector<int64_t>>());
  tensor.dtype = static_cast<DType>(type - kTypeNames.begin());
  if (end - begin != to_size(tensor.shape.elements()) * size_of(*tensor.dtype)) {
    fail("bytes {} to {} do not hold {} {}", begin, end, tensor.type, tensor.shape.str());
  }
  return tensor;
} catch (const std::exception& error) {
  fail("tensor \"{}\": {}", name, error.what());
}

/// A file on the disk or in memory.
struct TensorSource {
  void read(uint64_t offset, void* target, uint64_t bytes) const {
    if (file == nullptr) {
      std::copy_n(content + offset, bytes, static_cast<std::byte*>(target));
    } else if (!file->seekg(static_cast<std::streamoff>(offset))
                    .read(static_cast<char*>(target), static_cast<std::streamsize>(bytes))) {
      fail("cannot read all of it");
    }
  }

  uint64_t size;
  std::istream* file;
  const std::byte* content;
};

std::string read_header_text(const TensorSource& file) {
  constexpr uint64_t kPiece = 1 << 20;
  uint64_t bytes = 0;
  if (file.size < sizeof bytes) fail("too short for a safetensors file: {} bytes", file.size);
  file.read(0, &bytes, sizeof bytes);
  if (bytes > kMaxHeaderBytes) fail("not a safetensors file, or its header is past the limit of 1 GiB");
  if (bytes > file.size - sizeof bytes) fail("truncated within its header");
  // In pieces, so that a damaged length is noticed before memory is spent on it.
  std::string text;
  while (text.size() < bytes) {
    const size_t start = text.size();
    text.resize(std::min(start + kPiece, bytes));
    file.read(sizeof bytes + start, &text[start], text.size() - start);
    if (text.find('\0', start) != std::string::npos) fail("its header holds a zero byte");  // the parser would stop
  }
  return text;
}

std::map<std::string, Described> parse_header_text(const std::string& text,
                                                   std::map<std::string, std::string>& metadata) {
  std::map<std::string, Described> tensors;
  std::string name;
  int64_t items = 0;
  // Each entry is taken out as it ends, since the parser walks all that it has kept after every object.
  const json rest = json::parse(text, [&](int depth, json::parse_event_t event, json& value) {
    using Event = json::parse_event_t;
    if (depth > 4) fail("its header is nested too deeply");
    if (++items > kMaxHeaderItems) fail("its header is past the limit of {} items", kMaxHeaderItems);
    if (depth != 1 || event == Event::object_start || event == Event::array_start) return true;
    if (event == Event::key) {
      value.get_to(name);
      return true;
    }
    if (name != "__metadata__") {
      tensors.insert_or_assign(name, describe_tensor(name, value));
    } else if (!value.is_null()) {
      value.get_to(metadata);
    }
    return false;
  });
  if (!rest.is_object()) fail("its header is not a JSON object");
  return tensors;
}

TensorIndex parse_header(const TensorSource& file) {
  TensorIndex index;
  const std::string text = read_header_text(file);
  const auto named = parse_header_text(text, index.metadata);
  std::vector<std::pair<std::string, Described>> tensors(named.begin(), named.end());
  std::ranges::sort(tensors, {}, [](const auto& tensor) { return std::pair(tensor.second.begin, tensor.second.end); });
  const uint64_t start = sizeof(uint64_t) + text.size();
  const uint64_t data_bytes = file.size - start;
  uint64_t position = 0;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.begin != position) fail("tensor \"{}\" overlaps the one before it, or leaves a gap", name);
    if (tensor.end > data_bytes) fail("truncated: tensor \"{}\" lacks {} bytes", name, tensor.end - data_bytes);
    position = tensor.end;
    if (tensor.dtype) {
      index.entries.push_back({name, tensor.shape, *tensor.dtype, start + tensor.begin, start + tensor.end});
    } else {
      index.unread[name] = tensor.type;
    }
  }
  if (index.entries.empty() && !tensors.empty()) {
    fail("tensor \"{}\": the element type {} is not supported", tensors.front().first, tensors.front().second.type);
  }
  return index;
}

TensorFile parse(const TensorSource& file) {
  TensorIndex index = parse_header(file);
  TensorFile result{{}, std::move(index.metadata), std::move(index.unread)};
  for (const TensorEntry& entry : index.entries) {
    Array& array = result.arrays[entry.name] = Array(entry.shape, entry.dtype);
    file.read(entry.begin, array.bytes().data(), array.bytes().size());
  }
  return result;
}

auto read_naming(const std::string& name, const TensorSource& source, auto read) try {
  return read(source);
} catch (const json::exception& error) {
  fail("{}: its header is not valid: {}", name, error.what());
} catch (const Error& error) {
  fail("{}: {}", name, error.what());
}

auto read_file(const std::filesystem::path& path, auto read) {
  InputFile file = open_input(path);
  return read_naming(path_text(path), {file.size, &file.stream, nullptr}, read);
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) { return read_file(path, parse); }

TensorFile parse_safetensors(std::span<const std::byte> bytes, const std::string& source) {
  return read_naming(source, {bytes.size(), nullptr, bytes.data()}, parse);
}

TensorIndex index_safetensors(const std::filesystem::path& path) { return read_file(path, parse_header); }

std::map<std::string, std::string> read_safetensors_metadata(const std::filesystem::path& path) {
  return index_safetensors(path).metadata;
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  json header = json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  std::vector<std::span<const std::byte>> pieces(2);
  uint64_t position = 0;
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  for (const size_t width : {8U, 4U, 2U, 1U}) {
    for (const auto& [name, array] : file.arrays) {
      if (size_of(array.dtype()) != width) continue;
      header[name] = {{"dtype", kTypeNames[static_cast<size_t>(array.dtype())]},
                      {"shape", std::vector(array.shape().begin(), array.shape().end())},
                      {"data_offsets", {position, position + array.bytes().size()}}};
      position += pieces.emplace_back(array.bytes()).size();
    }
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(round_up<size_t>(text.size(), 8), ' ');
  const uint64_t header_bytes = text.size();
  if (header_bytes > kMaxHeaderBytes) fail("{}: cannot write: its header is past the limit of 1 GiB", path_text(path));
  pieces[0] = std::as_bytes(std::span(&header_bytes, 1));
  pieces[1] = std::as_bytes(std::span(text));
  write_atomically(path, pieces);
}

}  // namespace tarn
