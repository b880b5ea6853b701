// Runs the tarn program and the examples as a user would.

#include <sys/resource.h>

#include <algorithm>

#include "cli/workspace.hpp"

namespace tarn::test {

TEST_CASE_FIXTURE(Workspace, "train writes a model that eval scores the same") {
  const Outcome trained = run("tarn train stripes.toml");
  REQUIRE_MESSAGE(trained.status == 0, trained.err);
  CHECK(contains(trained.out, "test accuracy  100.00%"));
  CHECK(contains(trained.err, "epoch 3/3"));
  CHECK_FALSE(contains(trained.err, "\r"));
  const std::string metrics = read_file(folder / "runs/stripes/metrics.jsonl");
  CHECK(std::ranges::count(metrics, '\n') == 3);
  CHECK(metrics.starts_with(R"({"epoch": 1, "train_loss": )"));

  std::filesystem::remove(folder / "stripes.toml");
  check_prints("tarn eval runs/stripes/model.safetensors", {trained.out, "1 middle 0 7 0"});
  std::filesystem::rename(folder / "data", folder / "moved");
  check_fails("tarn eval runs/stripes", "data: cannot read the data folder");
  check_prints("tarn eval runs/stripes --set data.path=moved --set device.backend=reference", {trained.out});
}

TEST_CASE_FIXTURE(Workspace, "train starts from given weights") {
  const std::string scores = output_of("tarn train stripes.toml --out first");
  CHECK(output_of("tarn train stripes.toml --weights first/model.safetensors --set optimizer.lr=0") == scores);
  CHECK(output_of("tarn train stripes.toml --set optimizer.lr=0") != scores);
}

TEST_CASE_FIXTURE(Workspace, "a new run takes a new folder, and replaces an old run only if asked") {
  output_of("tarn train stripes.toml --set train.epochs=1");
  const std::string first = read_file(folder / "runs/stripes/model.safetensors");
  output_of("tarn train stripes.toml --set train.epochs=2");
  CHECK(contains(run("tarn train stripes.toml --resume").err, "resuming after step 8"));
  check_fails("tarn train stripes.toml --out runs/stripes", "holds another run's");
  check_fails("tarn train stripes.toml --resume --set seed=3", "seed was 0 and is 3");
  CHECK(read_file(folder / "runs/stripes/model.safetensors") == first);
  output_of("tarn train stripes.toml --out runs/stripes --overwrite");
  CHECK(read_file(folder / "runs/stripes/model.safetensors") == read_file(folder / "runs/stripes-2/model.safetensors"));
}

TEST_CASE_FIXTURE(Workspace, "train says which tensors of the given weights it left out") {
  output_of("tarn train stripes.toml --out first");
  const Outcome tuned =
      run("tarn train stripes.toml --weights first/model.safetensors --set model.layers.fc.name=head");
  CHECK(tuned.status == 0);
  CHECK(contains(tuned.err, "missing from the file: head.weight"));
}

TEST_CASE_FIXTURE(Workspace, "train says where the weights were trained on data that was prepared otherwise") {
  output_of("tarn train stripes.toml --out first");
  CHECK_FALSE(contains(run("tarn train stripes.toml --weights first").err, "were trained with"));
  const Outcome other =
      run("tarn train stripes.toml --weights first --set data.mean=3 --set 'data.classes=[\"a\", \"b\", \"c\"]'");
  CHECK(other.status == 0);
  CHECK(contains(other.err, R"(data.classes = ["top", "middle", "bottom"], and this run has ["a", "b", "c"])"));
  CHECK(contains(other.err, "and this run has [3.0]"));
  save_model(*load_model(folder / "first", device()).network, {}, folder / "unknown");
  CHECK_FALSE(contains(run("tarn train stripes.toml --weights unknown").err, "were trained with"));
}

TEST_CASE_FIXTURE(Workspace, "a command that fails leaves its inputs and an earlier run whole") {
  output_of("tarn train stripes.toml --out run");
  const std::string model = read_file(folder / "run/model.safetensors");
  check_fails("tarn train stripes.toml --out run --overwrite --set optimizer.lr=1e30", "at step 2", 1);
  write_safetensors(folder / "batch", {{{"input", random_array({1, 1, 6, 6})}}, {}});
  for (const std::string out : {"run/model.safetensors", "batch", "stripes.toml"}) {
    check_fails("tarn trace stripes.toml --eval --batch batch --weights run --out " + out, "is an input");
  }
  check_fails("tarn trace stripes.toml --eval --batch batch --out no/result", "its folder does not exist");
  CHECK(read_file(folder / "run/model.safetensors") == model);
}

TEST_CASE_FIXTURE(Workspace, "inspect takes a trained model, and checks every table") {
  output_of("tarn train stripes.toml --out run");
  CHECK(output_of("tarn inspect run") == output_of("tarn inspect stripes.toml"));
  for (const std::string key : {"train.epoch", "optimizer.lrr", "data.pth", "augment.flp", "device.thread"}) {
    check_fails("tarn inspect stripes.toml --set " + key + "=1", "Did you mean");
  }
}

TEST_CASE_FIXTURE(Workspace, "a run that diverges exits with 1") {
  check_fails("tarn train stripes.toml --set optimizer.lr=1e30", "at step 2", 1);
  CHECK_FALSE(std::filesystem::exists(folder / "runs/stripes/model.safetensors"));
}

TEST_CASE_FIXTURE(Workspace, "a model that cannot fit in memory is refused before any is spent") {
  std::string text = "[model]\ninput = [30000]\nlayers = [";
  for (int i = 0; i < 2000; ++i) text += "{type = 'linear', out_features = 30000},";  // 3.6 GB a layer
  folder.write("deep.toml", text + "]");
  check_fails("tarn train stripes.toml deep.toml", "deep.toml:3: the model's weights need 6866683 MiB");
  check_fails("tarn bench stripes.toml --set train.batch_size=50000000", "past the limit");
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  CHECK(children.ru_maxrss < 1 << 20);
}

TEST_CASE_FIXTURE(Workspace, "bad input exits with 2") {
  check_fails("tarn", "Subcommands");
  check_fails("tarn fit stripes.toml", "fit");
  check_fails("tarn train", "config is required");
  check_fails("tarn train absent.toml", "absent.toml: cannot read");
  check_fails("tarn train stripes.toml --set train.epoch=1", R"(Did you mean "epochs"?)");
  check_fails("tarn train stripes.toml --set 'model.input=[1, 8, 8]'", "the data's samples are [1, 6, 6]");
  check_fails("tarn train stripes.toml --weights stripes.toml", "stripes.toml: not a safetensors file");
  check_fails("tarn inspect stripes.toml --set 'model.input=[1, 3, 3]'", R"(stripes.toml:9: layer "pool")");
  check_fails("tarn bench stripes.toml --set device.backend=opencl --set device.platform=99", "tarn: ");
  check_fails("tarn train stripes.toml --set 'loss.weight=[0, 0, 0]'", "must have a value above zero");
  check_fails(R"(tarn train stripes.toml --set 'data.classes=["a", "a", "b"]')", R"(lists "a" twice)");
  check_fails("tarn eval absent", "absent: cannot read");
  check_fails("tarn layers >/dev/full", "cannot write to standard output");
  folder.write("data/t10k-labels-idx1-ubyte", idx_file({20}, std::string(20, 3)));
  check_fails("tarn train stripes.toml", "t10k-labels-idx1-ubyte: sample 0: has the label 3");
}

TEST_CASE_FIXTURE(Workspace, "inspect, bench, devices and layers report") {
  check_prints("tarn --help", {"train", "trace"});
  // 4 * 9 + 4 and 16 * 3 + 3 weights; 2 * 16 * 36 and 2 * 48 operations.
  check_prints("tarn inspect stripes.toml", {"[4, 2, 2]", " 91 ", " 1248\n"});
  check_prints("tarn inspect stripes.toml --plan", {"training on a batch of 16", "optimizer", "provider", "barriers"});
  check_prints("tarn bench stripes.toml --eval", {"ms per step of 16 samples"});
  check_prints("tarn bench stripes.toml --profile --json", {R"("ms_per_step": )", R"("provider": )"});
  check_prints("tarn bench stripes.toml --profile", {"% of time", "% of peak"});
  check_prints("tarn devices", {R"(backend = "cpu")", R"(backend = "cuda")", R"(backend = "reference")"});
  check_prints("tarn devices --check --set device.backend=cpu", {"cases agree with the reference"});
  for (const LayerType& type : layer_types()) check_prints("tarn layers", {type.name + ": " + type.help});
}

TEST_CASE_FIXTURE(Workspace, "trace gives what the library computes") {
  Network net(load_config({folder / "stripes.toml"}));
  const Tensor x = random_tensor({3, 1, 6, 6});
  const Array target({3}, std::vector<int64_t>{2, 0, 1});
  net.build(x.shape(), device(), 5);
  write_safetensors(folder / "weights", weights_of(net));
  const Tensor output = net.forward(x);
  const LossResult loss = Loss(device())(output, Tensor(device(), target.as(DType::Int32)));
  TensorFile expected{{{"output", output.read()}}, {}};
  check_close(trace({{{"input", x.read()}}, {}}, "--weights weights --eval"), expected, 1e-5);

  expected.arrays["pool.indices"] = mask_indices(dynamic_cast<MaxPool&>(net["pool"]).mask());
  expected.arrays["grad.input"] = net.backward(loss.grad).read();
  for (const auto& [name, parameter] : net.parameters()) expected.arrays["grad." + name] = parameter->grad.read();
  check_close(trace({{{"input", x.read()}, {"grad_output", loss.grad.read()}}, {}}, "--weights weights"), expected,
              1e-5);

  const TensorFile batch{{{"input", x.read()}, {"target", target}}, {}};
  expected.arrays["loss"] = loss.value.read();
  check_close(trace(batch, "--weights weights"), expected, 1e-5);

  // A batch of six wraps around the three rows, so it has their mean gradient.
  Optimizer(net, Sgd{.lr = 0.5}).step();
  expected = weights_of(net);
  expected.arrays["losses"] = Array({1}, loss.value.to_vector());
  check_close(trace(batch,
                    "--weights weights --steps 1 --set train.batch_size=6 --set optimizer.type=sgd "
                    "--set optimizer.lr=0.5"),
              expected, 1e-5);
}

TEST_CASE_FIXTURE(Workspace, "trace checks its batch") {
  const auto check_batch = [&](const TensorFile& batch, const std::string& message) {
    write_safetensors(folder / "batch", batch);
    check_fails("tarn trace stripes.toml --batch batch --out result", message);
  };
  const Array input = random_array({1, 1, 6, 6});
  check_batch({}, R"(batch: has no tensor "input")");
  check_batch({{{"input", random_array({1, 6, 6})}}, {}}, "must be float32 [1, 1, 6, 6]");
  check_batch({{{"input", input}}, {}}, R"(either "target" or "grad_output")");
  check_batch({{{"input", input}, {"target", Array({1}, std::vector<int64_t>{3})}}, {}}, "target 3 in row 0");
  check_fails("tarn trace stripes.toml --batch batch --out result --eval --steps 2", "excludes");
}

#ifdef TARN_HAS_EXAMPLES
TEST_CASE_FIXTURE(Workspace, "the examples train") {
  // Two convolutions need larger images than the stripes. Here class 1 is white and class 0 is black.
  for (const std::string split : {"plain/train", "plain/t10k"}) {
    folder.write(split + "-images-idx3-ubyte", idx_file({400, 10, 10}, std::string(20000, 0) + std::string(20000, -1)));
    folder.write(split + "-labels-idx1-ubyte", idx_file({400}, std::string(200, 0) + std::string(200, 1)));
  }
  check_prints("train_cnn '" TARN_SOURCE_DIR "/configs/devices/cpu.toml' plain", {"test accuracy 100%"});
  folder.write("data.toml", "data.path = 'data'\nmodel.input = [1, 6, 6]");
  check_prints("custom_layer '" TARN_SOURCE_DIR "/examples/custom_layer.toml' data.toml",
               {"the gradient agrees", "learned slopes: 0."});
#ifdef TARN_HAS_ONNX
  check_prints("segment squares", {"intersection over union: 0.9"});
#endif
}
#endif

}  // namespace tarn::test
