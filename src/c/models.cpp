#include <mutex>

#include "c/guard.hpp"
#include "tarn/devices.hpp"
#include "tarn/task.hpp"

namespace c = tarn::c;

struct tarn_model {
  tarn_model(tarn::LoadedModel model, const tarn::Setting& config) : learner(std::move(model), config) {
    const tarn::Predictor& predictor = learner.predictor();
    task = predictor.task().name();
    shape = predictor.sample_shape();
    sample_rate = predictor.data_options().sample_rate;
    for (int64_t label = 0; label < predictor.classes(); ++label) names.push_back(predictor.class_name(label));
    for (const std::string& name : names) name_pointers.push_back(name.c_str());
  }

  tarn::Learner learner;
  std::mutex mutex;
  std::string task;
  tarn::Shape shape;
  int64_t sample_rate = 0;
  std::vector<std::string> names;
  std::vector<const char*> name_pointers;
};

namespace {

/// Owns what the fields point to.
class OwnedPrediction : public tarn_prediction {
 public:
  OwnedPrediction(tarn::Prediction found, bool has_classes)
      : tarn_prediction{},
        values_(std::move(found.values)),
        labels_(found.labels.value_or(std::vector<int64_t>())),
        arrays_(std::move(found.outputs)) {
    for (const auto& [name, array] : arrays_)
      outputs_.push_back({name.c_str(), array.values<float>().data(), array.values<float>().size()});
    for (const tarn::Box& box : found.boxes.value_or(std::vector<tarn::Box>()))
      boxes_.push_back({box.left, box.top, box.right, box.bottom, box.label, box.score});
    const tarn::Image& image = found.image;
    for (int64_t at = 0; at < image.cells() * image.channels; ++at)
      pixels_.push_back(image.at(at) / (has_classes ? 1 : image.white()));
    static_cast<tarn_prediction&>(*this) = {found.label.value_or(-1),
                                            values_.data(),
                                            values_.size(),
                                            labels_.data(),
                                            labels_.size(),
                                            boxes_.data(),
                                            boxes_.size(),
                                            pixels_.data(),
                                            pixels_.empty() ? 0 : image.planes,
                                            image.height,
                                            image.width,
                                            image.channels,
                                            found.out_of_range ? 1 : 0,
                                            outputs_.data(),
                                            outputs_.size()};
  }

 private:
  std::vector<float> values_;
  std::vector<int64_t> labels_;
  tarn::NamedArrays arrays_;
  std::vector<tarn_output> outputs_;
  std::vector<tarn_box> boxes_;
  std::vector<float> pixels_;
};

tarn::Setting config_of(const char* text) {
  return tarn::load_config({}, {}, tarn::parse_config(text != nullptr ? text : "", "config"));
}

tarn_status open_model(const char* function, const char* config, tarn_model** model, const auto& load) {
  return c::create(function, model, [&] {
    const tarn::Setting settings = config_of(config);
    return new tarn_model(load(tarn::open_device(settings)), settings);
  });
}

}  // namespace

tarn_status tarn_model_open(const char* path, const char* config, tarn_model** model) {
  return open_model(__func__, config, model,
                    [&](const tarn::Device& device) { return tarn::load_model(c::given(path, "path"), device); });
}

tarn_status tarn_model_open_memory(const void* bytes, size_t size, const char* config, tarn_model** model) {
  return open_model(__func__, config, model, [&](const tarn::Device& device) {
    const auto content = c::given(static_cast<const std::byte*>(bytes), size, "bytes");
    return tarn::load_model(tarn::parse_safetensors(content, "bytes"), "bytes", device);
  });
}

tarn_status tarn_model_save(tarn_model* model, const char* path) {
  return c::guarded(__func__, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    model->learner.save(c::given(path, "path"));
  });
}

void tarn_model_free(tarn_model* model) { delete model; }

tarn_status tarn_model_describe(const tarn_model* model, tarn_model_info* info) {
  return c::guarded(__func__, [&] {
    const tarn_model& own = *c::given(model, "model");
    *c::given(info, "info") = {own.task.c_str(),         &*own.shape.begin(), static_cast<size_t>(own.shape.rank()),
                               own.name_pointers.data(), own.names.size(),    own.sample_rate};
  });
}

tarn_status tarn_model_train(tarn_model* model, tarn_sample* const* samples, size_t count, const char* config,
                             double* loss) {
  return c::guarded(__func__, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    const tarn::Setting settings = config_of(config);
    tarn::FitOptions options = tarn::read_fit_options(settings);
    options.verbose = false;
    std::vector<tarn::LabelledSample> copies;
    for (const tarn_sample* sample : c::given(samples, count, "samples"))
      copies.push_back(*c::given(sample, "a sample"));
    const auto history = model->learner.fit(model->learner.dataset_of(copies), settings, options);
    if (loss != nullptr) *loss = history.back().train_loss;
  });
}

tarn_status tarn_model_predict(tarn_model* model, const tarn_sample* sample, const tarn_prediction** prediction) {
  return c::create(__func__, prediction, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    return new OwnedPrediction(model->learner.predictor().predict_one(c::given(sample, "sample")->input),
                               !model->names.empty());
  });
}

void tarn_prediction_free(const tarn_prediction* prediction) { delete static_cast<const OwnedPrediction*>(prediction); }
