// Gives a trained ResNet-18 a new head for a folder of images, with a subfolder for each class, and fine-tunes it.
//
//   hf download timm/resnet18.a1_in1k model.safetensors --local-dir resnet18
//   build/fine_tune configs/resnet18.toml resnet18/model.safetensors photos runs/photos [KEY=VALUE...]

#include <iostream>
#include <tarn/tarn.hpp>

int main(int argc, char** argv) try {
  if (argc < 5) throw tarn::Error("usage: fine_tune MODEL_FILE WEIGHTS IMAGE_FOLDER OUT_FOLDER [KEY=VALUE...]");
  tarn::Setting config = tarn::load_config({argv[1]}, {argv + 5, argv + argc});
  const tarn::Device device = tarn::open_device(config);

  // The configuration says which size and normalisation the weights expect.
  tarn::Setting source = config["data"];
  source.set("path", tarn::encode(std::filesystem::path(argv[3])));
  config.set("data", source);
  const tarn::Data data = tarn::load_data(config);

  const std::string head = "model.layers.fc.out_features=" + std::to_string(data.class_names.size());
  tarn::Network net(tarn::load_config({}, {head}, config));
  net.build(net.sample_shape().batched(1), device);
  std::cerr << tarn::load_matching_weights(net, argv[2]).summary();

  // The early layers find edges and textures, which any task needs.
  for (const char* stage : {"conv1", "bn1", "layer1", "layer2"}) net.freeze(stage);
  const tarn::FitOptions options{.epochs = 5,
                                 .batch_size = 32,
                                 .keep_best = true,
                                 .schedule = tarn::OneCycleSchedule{},
                                 .augment = {.flip = true},
                                 .out = argv[4]};
  tarn::Trainer(net, device, tarn::AdamW{.lr = 1e-3}).fit(data, options);

  if (data.test) {
    std::cout << "test accuracy " << 100 * tarn::evaluate(net, *data.test, data.normalization).accuracy << "%\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
