#include "tarn/safetensors.hpp"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "config/files.hpp"
#include "formats/safetensors_index.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr uint64_t kMaxHeaderBytes = 16 << 20;
/// In the order of DType.
constexpr std::array<std::string_view, 8> kTypeNames{"F32", "F64", "F16", "BF16", "I64", "I32", "I8", "U8"};

TensorEntry parse_entry(const std::string& name, const Json& fields) try {
  const auto type_name = fields.at("dtype").get<std::string>();
  const auto* const type = std::ranges::find(kTypeNames, type_name);
  if (type == kTypeNames.end()) fail("the element type {} is not supported", type_name);
  const auto whole_numbers = [&](const char* key) {
    if (!std::ranges::all_of(fields.at(key), &Json::is_number_unsigned)) fail("its {} must be whole numbers", key);
    return fields.at(key);
  };
  const auto [begin, end] = whole_numbers("data_offsets").get<std::array<uint64_t, 2>>();
  TensorEntry entry{name, Shape(whole_numbers("shape").get<std::vector<int64_t>>()),
                    static_cast<DType>(type - kTypeNames.begin()), begin, end};
  if (end < begin || end - begin != to_size(entry.shape.elements()) * size_of(entry.dtype)) {
    fail("bytes {} to {} do not hold {} {}", begin, end, type_name, entry.shape.str());
  }
  return entry;
} catch (const std::exception& error) {
  fail("tensor \"{}\": {}", name, error.what());
}

void read_exactly(InputFile& file, void* target, uint64_t bytes) {
  if (!file.stream.read(static_cast<char*>(target), static_cast<std::streamsize>(bytes))) fail("cannot read all of it");
}

/// Leaves the file at the first tensor.
std::vector<TensorEntry> parse_header(InputFile& file, std::map<std::string, std::string>& metadata) {
  uint64_t header_bytes = 0;
  if (file.size < sizeof header_bytes) fail("too short for a safetensors file: {} bytes", file.size);
  read_exactly(file, &header_bytes, sizeof header_bytes);
  if (header_bytes > kMaxHeaderBytes) fail("not a safetensors file, or its header is past the limit of 16 MiB");
  if (header_bytes > file.size - sizeof header_bytes) fail("truncated within its header");
  std::string text(header_bytes, ' ');
  read_exactly(file, text.data(), header_bytes);
  if (text.find('\0') != std::string::npos) fail("its header holds a zero byte");  // the parser would stop there
  const Json header = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
    if (depth > 4) fail("its header is nested too deeply");
    return true;
  });
  if (!header.is_object()) fail("its header is not a JSON object");

  std::vector<TensorEntry> entries;
  for (const auto& item : header.items()) {
    if (item.key() != "__metadata__") {
      entries.push_back(parse_entry(item.key(), item.value()));
    } else if (!item.value().is_null()) {
      item.value().get_to(metadata);
    }
  }
  std::ranges::sort(entries, {}, [](const TensorEntry& entry) { return std::pair(entry.begin, entry.end); });
  const uint64_t data_bytes = file.size - sizeof header_bytes - header_bytes;
  uint64_t position = 0;
  for (const TensorEntry& entry : entries) {
    if (entry.begin != position) fail("tensor \"{}\" overlaps the one before it, or leaves a gap", entry.name);
    if (entry.end > data_bytes) fail("truncated: tensor \"{}\" lacks {} bytes", entry.name, entry.end - data_bytes);
    position = entry.end;
  }
  for (TensorEntry& entry : entries) {
    entry.begin += sizeof header_bytes + header_bytes;
    entry.end += sizeof header_bytes + header_bytes;
  }
  return entries;
}

TensorFile parse(InputFile& file) {
  TensorFile result;
  for (const TensorEntry& entry : parse_header(file, result.metadata)) {
    Array& array = result.arrays[entry.name] = Array(entry.shape, entry.dtype);
    read_exactly(file, array.bytes().data(), array.bytes().size());
  }
  return result;
}

template <class Read>
auto read_file(const std::filesystem::path& path, Read read) {
  InputFile file = open_input(path);
  try {
    return read(file);
  } catch (const Json::exception& error) {
    fail("{}: its header is not valid: {}", path.string(), error.what());
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace

TensorFile read_safetensors(const std::filesystem::path& path) { return read_file(path, parse); }

TensorIndex index_safetensors(const std::filesystem::path& path) {
  TensorIndex index;
  index.entries = read_file(path, [&](InputFile& file) { return parse_header(file, index.metadata); });
  return index;
}

void write_safetensors(const std::filesystem::path& path, const TensorFile& file) {
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  std::vector<const std::pair<const std::string, Array>*> order;
  for (const auto& named : file.arrays) order.push_back(&named);
  std::ranges::stable_sort(order, std::greater(), [](const auto* named) { return size_of(named->second.dtype()); });

  Json header = Json::object();
  if (!file.metadata.empty()) header["__metadata__"] = file.metadata;
  std::vector<std::span<const std::byte>> pieces(2);
  uint64_t position = 0;
  for (const auto* named : order) {
    const Array& array = named->second;
    header[named->first] = {{"dtype", kTypeNames[static_cast<size_t>(array.dtype())]},
                            {"shape", std::vector(array.shape().begin(), array.shape().end())},
                            {"data_offsets", {position, position + array.bytes().size()}}};
    position += pieces.emplace_back(array.bytes()).size();
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(round_up<size_t>(text.size(), 8), ' ');
  const uint64_t header_bytes = text.size();
  pieces[0] = std::as_bytes(std::span(&header_bytes, 1));
  pieces[1] = std::as_bytes(std::span(text));
  write_atomically(path, pieces);
}

}  // namespace tarn
