// The files that releases wrote. They must never be written again: each format version keeps its own folder.

#include <fmt/format.h>

#include "cli/workspace.hpp"
#include "support/hub.hpp"

#if defined(TARN_HAS_IMAGES) && defined(TARN_HAS_BOXES) && defined(TARN_HAS_AUDIO)

namespace tarn::test {
namespace {

/// The runs of tests/fixtures/tasks, each after its first epoch, with its scores and the weights after its second.
struct Released : Workspace {
  Released() { std::filesystem::copy(kFixtures / "tasks", folder.path(), std::filesystem::copy_options::recursive); }

  void copy_run(const std::string& version, const std::string& task) const {
    std::filesystem::remove_all(folder / task);
    std::filesystem::copy(kFixtures / version / task, folder / task);
  }

  /// Where the data lies now.
  std::string paths_of(const std::string& task) const {
    const Setting data = load_config({folder / (task + ".toml")})["data"];
    return "--set data.path=" + data["path"].str() +
           (data["targets"] ? " --set data.targets=" + data["targets"].str() : "");
  }

  static inline const std::filesystem::path kFixtures = TARN_SOURCE_DIR "/tests/fixtures";
};

double loss_in(const std::string& json) { return std::stod(json.substr(json.find("\"loss\":") + 7)); }

}  // namespace

TEST_CASE_FIXTURE(Released,
                  "the model of each task and version scores as it did, and its run goes on as it would have") {
  for (const std::string version : {"version_1", "version_2"}) {
    for (const std::string task : {"classify", "regress", "multilabel", "segment", "restore", "detect"}) {
      INFO(version, " ", task);
      if (task == "classify" && other_build()) continue;  // its sound is resampled, which rounds otherwise there
      copy_run(version, task);
      const double loss = loss_in(output_of(fmt::format("tarn eval {} --json {}", task, paths_of(task))));
      const Outcome resumed =
          run(fmt::format("tarn train {0}.toml --out {0} --resume --set data.unlabelled=background", task));
      REQUIRE_MESSAGE(resumed.status == 0, resumed.err);
      CHECK(contains(resumed.err, "resuming after step"));
      if (version == "version_1" && task == "detect") continue;  // its loss has since gained a term
      CHECK(loss == doctest::Approx(loss_in(read_file(folder / task / "scores.json"))).epsilon(1e-4));
      check_close(read_safetensors(folder / task / "model.safetensors"),
                  read_safetensors(folder / task / "resumed.safetensors"), 1e-4);
    }
  }
}

TEST_CASE_FIXTURE(Released, "a run of version 1 on a pretrained ResNet goes on as it would have") {
  write_hub_model(folder, "hub");
  TensorFile hub = read_safetensors(folder / "hub/model.safetensors");
  copy_run("version_1", "pretrained");
  // To keep the fixture small, its frozen convolutions were taken out. The checksum shows that these are they.
  TensorFile checkpoint = read_safetensors(folder / "pretrained/checkpoint.safetensors");
  for (auto& [name, array] : hub.arrays) {
    if (array.shape().rank() != 4 || !(name.starts_with("conv1") || name.starts_with("layer1"))) continue;
    for (int at = 0; float& value : array.values<float>()) value = static_cast<float>(at++ * 37 % 201 - 100) / 2048;
    checkpoint.arrays[name] = array.as(DType::Float64);
  }
  write_safetensors(folder / "hub/model.safetensors", hub);
  write_safetensors(folder / "pretrained/checkpoint.safetensors", checkpoint);
  const Outcome resumed = run("tarn train pretrained.toml --out pretrained --resume");
  REQUIRE_MESSAGE(resumed.status == 0, resumed.err);
  CHECK(contains(resumed.err, "resuming after step"));
  CHECK(relative_error(read_safetensors(folder / "pretrained/model.safetensors").arrays.at("2.weight"),
                       read_safetensors(folder / "pretrained/resumed.safetensors").arrays.at("20.weight")) < 1e-4);
}

TEST_CASE_FIXTURE(Released, "a run from weights of version 1 keeps their split, or stops") {
  copy_run("version_1", "regress");
  const std::string command = "tarn train regress.toml --weights regress --set optimizer.lr=0 --out ";
  output_of(command + "same");
  CHECK(loss_in(output_of("tarn eval same --json")) ==
        doctest::Approx(loss_in(read_file(folder / "regress/scores.json"))));
  folder.write("data/rows.csv", read_file(folder / "data/rows.csv") + "0.5,0.25,1.5,-1\n");
  check_fails(command + "more", "data.test_path");
  check_fails("tarn eval regress " + paths_of("regress"), "data.test_path");
}

}  // namespace tarn::test

#endif
