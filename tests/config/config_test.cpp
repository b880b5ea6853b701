#include "support/helpers.hpp"

namespace tarn::test {

TEST_CASE("files merge table by table from left to right, and overrides win") {
  const TemporaryFolder folder;
  const auto first =
      folder.write("a.toml", "seed = 4\n[train]\nepochs = 2\nbatch_size = 8\n[loss]\nweight = [1, 2, 3]");
  const auto second = folder.write("b.toml", "[train]\nepochs = 5\nmax_steps = 7\n[loss]\nweight = [9]");
  const Setting config = load_config({first, second}, {"train.max_steps=1", "train.max_steps=11"});
  const FitOptions options = read_fit_options(config);
  CHECK(options.seed == 4);
  CHECK(options.batch_size == 8);
  CHECK(options.epochs == 5);
  CHECK(options.max_steps == 11);
  CHECK(config["loss"]["weight"].str() == "[9]");
  CHECK(config["train"]["epochs"].place() == path_text(second) + ":2");
}

TEST_CASE("a path is relative to the file that holds it, or for --set to the working folder") {
  const TemporaryFolder folder;
  const auto first = folder.write("one/a.toml", "data.path = 'images'");
  const auto second = folder.write("two/b.toml", "data.format = 'idx'");
  const auto path_with = [&](const std::vector<std::string>& overrides) {
    return path_text(read_options<DataOptions>(load_config({first, second}, overrides)["data"], "[data]").path);
  };
  CHECK(path_with({}) == path_text(folder / "one/images"));
  CHECK(path_with({"data.path=here/a=b"}) == "here/a=b");
  CHECK(path_with({"data.path=/there"}) == "/there");
}

TEST_CASE("an override is TOML if it can be, and otherwise a string") {
  const auto value = [](const std::string& text) { return load_config({}, {"data.x=" + text})["data"]["x"].str(); };
  CHECK(value("3") == "3");
  CHECK(value("1e3") == "1000.0");
  CHECK(value("[1, true]") == "[1, true]");
  CHECK(value("adam") == R"("adam")");
  CHECK(value("'3'") == R"("3")");
  CHECK(value("2024-01-02") == R"("2024-01-02")");
  CHECK_FAILS("--set epochs: expected KEY=VALUE", load_config({}, {"epochs"}));
  CHECK_FAILS("--set train.epochs=x: [train]: epochs must be a whole number",
              read_fit_options(load_config({}, {"train.epochs=x"})));
}

TEST_CASE("an error gives the file, the line and the nearest spelling") {
  CHECK_FAILS(R"(test.toml:3: [train]: unknown key "batchsize". Did you mean "batch_size"?)",
              read_fit_options(config_of("[train]\nepochs = 1\nbatchsize = 2")));
  CHECK_FAILS("test.toml:2: [train]: epochs must be at least 1, got 0",
              read_fit_options(config_of("[train]\nepochs = 0")));
  CHECK_FAILS("shuffle must be true or false, got 1", read_fit_options(config_of("train.shuffle = 1")));
  CHECK_FAILS("[train] must be a table", read_fit_options(config_of("train = 3")));
  CHECK_FAILS("test.toml:1: seed must be a whole number", seed_of(config_of("seed = 0.5")));
  CHECK_FAILS(R"(type "rmsprob" is unknown. Did you mean "rmsprop"?)",
              read_optimizer(config_of("optimizer.type = 'rmsprob'")));
  CHECK_FAILS("Choose from: sgd, adam, adamw, rmsprop, muon.", read_optimizer(config_of("optimizer.type = 'lbfgs'")));
  CHECK_FAILS("lr must be a finite number", read_optimizer(config_of("optimizer.lr = nan")));
  CHECK_FAILS("betas must be below 1", read_optimizer(config_of("optimizer = {type = 'adam', betas = [0.9, 1]}")));
  CHECK_FAILS("betas must be two numbers", read_optimizer(config_of("optimizer = {type = 'adam', betas = 0.9}")));
  CHECK_FAILS("nesterov needs a momentum", read_optimizer(config_of("optimizer.nesterov = true")));
  CHECK_FAILS("step_size is required", read_schedule(config_of("schedule.type = 'step'")));
  CHECK_FAILS(R"(Did you mean "opencl"?)", open_device(config_of("device.backend = 'opengl'")));
  CHECK_FAILS(R"(Did you mean "optimizer"?)", load_config({}, {"optimiser.lr=1"}));
}

TEST_CASE("a file that is no configuration is refused") {
  const TemporaryFolder folder;
  CHECK_FAILS("absent.toml: cannot read: No such file", load_config({folder / "absent.toml"}));
  CHECK_FAILS("cannot read: Is a directory", load_config({folder.path()}));
  CHECK_FAILS("test.toml:2: not valid TOML", config_of("seed = 1\n[train"));
  CHECK_FAILS("not valid TOML in UTF-8", config_of(std::string("\xff\xfes\0", 4)));
  CHECK_FAILS("given twice", config_of("seed = 1\nSeed = 2"));
  CHECK_FAILS("nested past the limit", config_of("seed = " + std::string(20, '[') + std::string(20, ']')));
  std::string long_key = "a";
  for (int i = 0; i < 200'000; ++i) long_key += ".a";
  CHECK_FAILS("test.toml:2: values are nested past the limit", config_of("seed = 1\n" + long_key + " = 1"));
  CHECK_FAILS("nested past the limit", config_of("x = '''it's''''\n[" + long_key + "]"));
  CHECK_FAILS("nested past the limit", load_config({}, {long_key + "=1"}));
  const std::string dots(40, '.');
  const Setting in_strings = parse_config(R"(a = "\")" + dots + "\" # " + dots + "\nb = '''\n'" + dots + "'''", "t");
  CHECK(in_strings["b"].str() == "\"'" + dots + '"');
  std::string many_keys;
  for (int i = 0; i < 9000; ++i) many_keys += "k" + std::to_string(i) + " = 1\n";
  CHECK_FAILS("a table is limited to 8192 keys", config_of(many_keys));
}

TEST_CASE("a byte order mark, Windows line ends and capitals make no difference") {
  const Setting config = config_of("\xef\xbb\xbf[Optimizer]\r\ntype = 'AdamW'\r\nLR = 2\r\n");
  CHECK(std::get<AdamW>(read_optimizer(config)).lr == 2);
}

TEST_CASE("a setting reads back from its text") {
  const Setting config = config_of(R"(x = { a = [1, 2.0, 1e-9, -3], b = "é \"q\" \\ \n", c = {} })");
  const Setting again = config_of("x = " + config["x"].str());
  CHECK(again.str() == config.str());
  CHECK(*again["x"]["b"].get_if<std::string>() == "é \"q\" \\ \n");
  CHECK(again["x"]["a"].str() == "[1, 2.0, 1e-09, -3]");
}

TEST_CASE("every file in configs/ loads, and its model builds") {
  int models = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(TARN_SOURCE_DIR "/configs")) {
    if (entry.path().extension() != ".toml") continue;
    INFO(path_text(entry.path()));
    std::vector files{entry.path()};
    if (entry.path().stem() == "fine_tune") files.insert(files.begin(), TARN_SOURCE_DIR "/configs/resnet18.toml");
    const Setting given = load_config(files);
    const Shape samples = given["data"]["sample_rate"] ? Shape{2, 1, 4000} : Shape{2, 3, 32, 32};
    const Setting config = sized_for(
        given, {.train = make_dataset(random_array(samples), Array({2}, DType::Int64)), .settings = given["data"]});
    CHECK_NOTHROW(read_options<DeviceOptions>(config["device"], "[device]"));
    CHECK_NOTHROW(read_fit_options(config));
    CHECK_NOTHROW(read_optimizer(config));
    CHECK_NOTHROW(read_loss(config));
    if (config["data"]) CHECK_NOTHROW(read_options<DataOptions>(config["data"], "[data]"));
    if (!config["model"] || config["model"]["pretrained"]) continue;
    Network network(config);
    CHECK(network.build(network.sample_shape().batched(2), device()).batch() == 2);
    ++models;
  }
  CHECK(models >= 8);
}

TEST_CASE("a table changes the item of a list that it names") {
  const Setting base =
      config_of("model.layers = [{name = 'a.b', size = 1}, {size = 2}, {name = 'fc', size = 3, x = 0}]");
  const Setting changed =
      load_config({}, {"model.layers.a.b.size=4", "model.layers.1.size=5", "model.layers.fc.size=6"}, base);
  CHECK(changed["model"]["layers"].str() ==
        R"([{ name = "a.b", size = 4 }, { size = 5 }, { name = "fc", size = 6, x = 0 }])");
  CHECK_FAILS(R"(Did you mean "fc"?)", load_config({}, {"model.layers.fc1.size=6"}, base));
  CHECK_FAILS("expected the options", load_config({}, {"model.layers.fc=6"}, base));
}

}  // namespace tarn::test
