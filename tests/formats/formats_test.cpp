#ifndef _WIN32
#include <sys/stat.h>
#endif

#include <cstring>
#include <set>

#include "formats/content_hash.hpp"
#include "support/helpers.hpp"

namespace tarn::test {
namespace {

/// A safetensors file with this header and `data_bytes` zeros after it.
std::string raw_file(const std::string& header, size_t data_bytes) {
  std::string length(8, 0);
  const uint64_t size = header.size();
  std::memcpy(length.data(), &size, sizeof size);
  return length + header + std::string(data_bytes, 0);
}

struct SavedModel {
  SavedModel() {
    net.add<Conv>({.out_channels = 2, .kernel_size = {3, 2}, .padding = Padding::same()}, {.name = "stem.conv"});
    net.add<BatchNorm>({.momentum = 0.5}, {.name = "norm"});
    net.add<Concat>({}, {.inputs = {"norm", "input"}});
    net.add<Dropout>();
    net.add<Flatten>();
    net.add<Linear>({.out_features = 2}, {.name = "fc"});
    net.build(x.shape(), device(), 7);
    net.backward(net.forward(x));  // moves the running statistics
    save_model(net, {{{0.25}, {2.0}}, {"Café", R"("quoted" \)"}}, path);
  }

  /// Rewrites the file after `change`.
  void edit(const std::function<void(TensorFile&)>& change) const {
    TensorFile file = read_safetensors(path);
    change(file);
    write_safetensors(path, file);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.safetensors";
  Network net;
  Tensor x = random_tensor({3, 1, 4, 4});
};

}  // namespace

TEST_CASE("safetensors keep every element type, scalars, empty tensors and metadata") {
  TensorFile file{{{"scalar", random_array({})}, {"empty", Array()}}, {{"note", "é\n"}}};
  for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16, DType::Int64, DType::Int32,
                            DType::Int8, DType::UInt8}) {
    file.arrays[std::string(name_of(dtype))] = random_array({3, 1, 5}).as(dtype);
  }
  const TemporaryFolder folder;
  write_safetensors(folder / "file", file);
  const TensorFile read = read_safetensors(folder / "file");
  CHECK(read.arrays == file.arrays);
  CHECK(read.metadata == file.metadata);
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
  CHECK_FAILS("absent/file: cannot write", write_safetensors(folder / "absent/file", file));
}

TEST_CASE("a damaged safetensors file is refused by name") {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& content) { return read_safetensors(folder.write("bad", content)); };
  const auto one_tensor = [&](const std::string& dtype, const std::string& shape, const std::string& offsets) {
    return raw_file(R"({"w":{"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", 8);
  };
  const std::string good = one_tensor("F32", "[2]", "[0,8]");
  CHECK(read(good).arrays.at("w").to_vector() == std::vector<float>{0, 0});
  for (size_t length = 0; length < good.size(); ++length) CHECK_FAILS("bad: t", read(good.substr(0, length)));
  CHECK_FAILS("not a safetensors file", read("PK\3\4 a zip archive, as torch.save writes"));
  CHECK_FAILS("header is not valid", read(raw_file("{", 0)));
  CHECK_FAILS("header is not valid", read(raw_file(R"({"__metadata__":{"a":1}})", 0)));
  CHECK_FAILS("not a JSON object", read(raw_file("[]", 0)));
  CHECK_FAILS("nested too deeply", read(raw_file(std::string(100000, '['), 0)));
  CHECK_FAILS(R"(tensor "w")", read(raw_file(R"({"w":3})", 0)));
  CHECK_FAILS("C64 is not supported", read(one_tensor("C64", "[1]", "[0,8]")));
  CHECK_FAILS("shape must be whole numbers", read(one_tensor("F32", "[-2]", "[0,8]")));
  CHECK_FAILS("do not hold F32 [3]", read(one_tensor("F32", "[3]", "[0,8]")));
  CHECK_FAILS("leaves a gap", read(one_tensor("F32", "[1]", "[4,8]")));
  CHECK_FAILS("past the limit", read(one_tensor("U8", "[4294967296,4294967296]", "[0,0]")));
  CHECK_FAILS("truncated", read(one_tensor("F64", "[2000000000]", "[0,16000000000]")));
}

TEST_CASE("tensors of types that Tarn does not use are passed over, unless the model needs one") {
  const TemporaryFolder folder;
  const auto with_extra = [&](const std::string& name, const std::string& type) {
    const std::string header = R"({")" + name + R"(":{"dtype":")" + type + R"(","shape":[4],"data_offsets":[0,4]},)" +
                               R"("0.weight":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]}})";
    return folder.write("file", raw_file(header, 4) + std::string("\0\0\0\x40", 4));
  };
  Network net;
  net.add<Linear>({.out_features = 1, .bias = false});
  net.build({1, 1}, device());
  for (const std::string type : {"BOOL", "F8_E4M3"}) {
    CHECK(read_safetensors(with_extra("mask", type)).unread.at("mask") == type);
    load_weights(net, folder / "file");
    CHECK(weights_of(net).arrays.at("0.weight").to_vector() == std::vector<float>{2});
    CHECK(load_matching_weights(net, folder / "file").unused == std::vector<std::string>{"mask"});
  }
  Network biased;
  biased.add<Linear>({.out_features = 1});
  biased.build({1, 1}, device());
  CHECK_FAILS(R"("0.bias": the element type F8_E5M2)", load_matching_weights(biased, with_extra("0.bias", "F8_E5M2")));
}

#ifndef _WIN32
TEST_CASE("a file is not put in the place of a pipe") {
  const TemporaryFolder folder;
  REQUIRE(mkfifo(path_text(folder / "pipe").c_str(), 0600) == 0);
  CHECK_FAILS("not a regular file", write_safetensors(folder / "pipe", {}));
  CHECK(is_fifo(folder / "pipe"));
}
#endif

TEST_CASE("the content hash tells lengths, places and bits apart") {
  std::set<uint64_t> hashes;
  std::vector<std::byte> bytes;
  for (; bytes.size() < 150; bytes.emplace_back()) hashes.insert(content_hash(bytes));
  for (std::byte& byte : bytes) {
    for (byte = std::byte{1}; byte != std::byte{0}; byte <<= 1) hashes.insert(content_hash(bytes));
  }
  CHECK(hashes.size() == 150 * 9);
  // Saved checkpoints would no longer resume if this changed.
  CHECK(content_hash(std::vector(100, std::byte{7}), 3) == 0x5617533a1c7e0ca6U);
}

TEST_CASE_FIXTURE(SavedModel, "a model whose header is past 16 MiB opens") {
  edit([&](TensorFile& file) { file.metadata["note"] = std::string(17 << 20, 'a'); });
  CHECK(load_model(path, device()).info.normalization.std == std::vector{2.0});
}

TEST_CASE_FIXTURE(SavedModel, "a model file alone gives the same model back") {
  const LoadedModel model = load_model(path.parent_path(), device());
  CHECK(model.network->forward(x, Mode::Inference).read() == net.forward(x, Mode::Inference).read());
  const ModelInfo info = read_model_info(path);
  CHECK(info.normalization.mean == std::vector{0.25});
  CHECK(info.normalization.std == std::vector{2.0});
  CHECK(info.class_names == std::vector<std::string>{"Café", R"("quoted" \)"});
}

TEST_CASE_FIXTURE(SavedModel, "no class name makes a model file that cannot be opened") {
  save_model(net, {.class_names = {"", "b"}}, path);
  CHECK_FAILS("UTF-8", save_model(net, {.class_names = {"\xff", "b"}}, path));
  CHECK(read_model_info(path).class_names == std::vector<std::string>{"", "b"});
}

TEST_CASE_FIXTURE(SavedModel, "a model file has PyTorch's names and layouts") {
  std::string listing;
  for (const auto& [name, array] : read_safetensors(path).arrays) listing += name + array.shape().str() + " ";
  CHECK(listing ==
        "fc.bias[2] fc.weight[2, 48] norm.bias[2] norm.num_batches_tracked[] norm.running_mean[2] norm.running_var[2] "
        "norm.weight[2] stem.conv.bias[2] stem.conv.weight[2, 1, 3, 2] ");
}

TEST_CASE_FIXTURE(SavedModel, "plain weights in half precision load, but are no model") {
  const TensorFile before = weights_of(net);
  edit([](TensorFile& file) {
    file.metadata.clear();
    for (auto& [name, array] : file.arrays) array = array.as(DType::Float16);
  });
  load_weights(net, path);
  check_close(weights_of(net), read_safetensors(path), 0);
  CHECK(weights_of(net).arrays != before.arrays);
  CHECK_FAILS("no Tarn model", load_model(path, device()));
}

TEST_CASE_FIXTURE(SavedModel, "weights that do not match change nothing") {
  const TensorFile before = weights_of(net);
  edit([](TensorFile& file) { file.arrays["stem.conv.bias"] = random_array({2}); });
  SUBCASE("a shape") {
    edit([](TensorFile& file) { file.arrays["fc.weight"] = random_array({48, 2}); });
    CHECK_FAILS(R"("fc.weight" has the shape [48, 2], but the model needs [2, 48])", load_weights(net, path));
  }
  SUBCASE("a name") {
    edit([](TensorFile& file) { file.arrays["head.bias"] = file.arrays.extract("fc.bias").mapped(); });
    CHECK_FAILS("The file lacks fc.bias. The model has no head.bias.", load_weights(net, path));
  }
  check_close(weights_of(net), before, 0);
}

TEST_CASE_FIXTURE(SavedModel, "damaged or newer metadata is refused") {
  edit([](TensorFile& file) { file.metadata.at("tarn.config").resize(30); });
  CHECK_FAILS("model.safetensors:1: not valid TOML", load_model(path, device()));
  edit([](TensorFile& file) { file.metadata.at("tarn.model_version") = "3"; });
  CHECK_FAILS("has format version 3", load_model(path, device()));
}

}  // namespace tarn::test
