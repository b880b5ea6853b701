#include <cstring>
#include <mutex>

#include "c/guard.hpp"
#include "tarn/devices.hpp"
#include "tarn/task.hpp"

namespace c = tarn::c;

struct tarn_model {
  explicit tarn_model(tarn::Learner model) : learner(std::move(model)) {
    const tarn::Predictor& predictor = learner.predictor();
    task = predictor.task().name;
    shape = predictor.sample_shape();
    sample_rate = predictor.sample_rate();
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
  OwnedPrediction(tarn::Prediction prediction, const tarn::Predictor& predictor)
      : tarn_prediction{}, found_(std::move(prediction)), json_(predictor.json(found_)) {
    for (const auto& [name, array] : found_.outputs)
      outputs_.push_back({name.c_str(), array.values<float>().data(), array.values<float>().size()});
    for (const tarn::Box& box : found_.boxes.value_or(tarn::Boxes()))
      boxes_.push_back({box.left, box.top, box.right, box.bottom, box.label, box.score});
    const tarn::Image& image = found_.image;
    for (int64_t at = 0; at < image.pixel_count() * image.channels; ++at)
      pixels_.push_back(image.at(at) / (predictor.classes() > 0 ? 1 : image.white()));
    if (!found_.labels) found_.labels.emplace();
    label = found_.label.value_or(-1);
    std::tie(values, value_count) = std::pair(found_.values.data(), found_.values.size());
    std::tie(labels, label_count) = std::pair(found_.labels->data(), found_.labels->size());
    std::tie(boxes, box_count) = std::pair(boxes_.data(), boxes_.size());
    std::tie(pixels, planes) = std::pair(pixels_.data(), pixels_.empty() ? 0 : image.planes);
    std::tie(height, width, channels) = std::tuple(image.height, image.width, image.channels);
    out_of_range = found_.out_of_range ? 1 : 0;
    std::tie(outputs, output_count) = std::pair(outputs_.data(), outputs_.size());
    json = json_.c_str();
  }

 private:
  tarn::Prediction found_;
  std::string json_;
  std::vector<tarn_output> outputs_;
  std::vector<tarn_box> boxes_;
  std::vector<float> pixels_;
};

struct OwnedFeatures : tarn_features {
  explicit OwnedFeatures(tarn::Features features) : tarn_features{}, found(std::move(features)) {
    for (const std::string& place : found.places) pointers.push_back(place.c_str());
    values = found.values.values<float>().data();
    shape = &*found.values.shape().begin();
    rank = static_cast<size_t>(found.values.shape().rank());
    places = pointers.data();
  }

  tarn::Features found;
  std::vector<const char*> pointers;
};

const tarn::Features& features_in(const tarn_features* features, const char* name) {
  return static_cast<const OwnedFeatures*>(c::given(features, name))->found;
}

tarn::Setting config_of(const char* text) {
  return tarn::load_config({}, {}, tarn::parse_config(text != nullptr ? text : "", "config"));
}

std::shared_ptr<const tarn::Dataset> dataset_of(tarn::Learner& learner, tarn_sample* const* samples, size_t count) {
  std::vector<tarn::LabelledSample> copies;
  for (const tarn_sample* sample : c::given(samples, count, "samples")) copies.push_back(*c::given(sample, "a sample"));
  return learner.dataset_of(copies);
}

/// Calls on one model take turns.
tarn_status with_model(const char* function, tarn_model* model, const auto& action) {
  return c::guarded(function, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    action(model->learner);
  });
}

}  // namespace

tarn_status tarn_model_open(const char* path, const char* config, tarn_model** model) {
  return c::create(__func__, model,
                   [&] { return new tarn_model(tarn::Learner(c::given(path, "path"), config_of(config))); });
}

tarn_status tarn_model_open_memory(const void* bytes, size_t size, const char* config, tarn_model** model) {
  return c::create(__func__, model, [&] {
    const tarn::Setting settings = config_of(config);
    const auto content = c::given(static_cast<const std::byte*>(bytes), size, "bytes");
    return new tarn_model(tarn::Learner(
        tarn::load_model(tarn::parse_safetensors(content, "bytes"), "bytes", tarn::open_device(settings)), settings));
  });
}

tarn_status tarn_model_from_recipe(const char* recipe, const char* config, const char* out, tarn_model** model) {
  return c::create(__func__, model, [&] {
    tarn::Recipe run{tarn::load_config({c::given(recipe, "recipe")}), {recipe}, out != nullptr ? out : ""};
    run.config.merge(config_of(config));
    return new tarn_model(tarn::Learner::train(run, [](tarn::FitOptions& options) { options.verbose = false; }));
  });
}

tarn_status tarn_model_save(tarn_model* model, const char* path) {
  return with_model(__func__, model, [&](const tarn::Learner& learner) { learner.save(c::given(path, "path")); });
}

tarn_status tarn_model_export(tarn_model* model, const char* path, int normalize) {
  return with_model(__func__, model, [&](const tarn::Learner& learner) {
    learner.export_onnx(c::given(path, "path"), {normalize != 0});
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
  return with_model(__func__, model, [&](tarn::Learner& learner) {
    const tarn::Setting settings = config_of(config);
    tarn::FitOptions options = tarn::read_fit_options(settings);
    options.verbose = false;
    learner.fit(dataset_of(learner, samples, count), settings, options);
    if (loss != nullptr) *loss = learner.history().back().train_loss;
  });
}

tarn_status tarn_model_evaluate(tarn_model* model, tarn_sample* const* samples, size_t count, const char* config,
                                char** json) {
  return c::create(__func__, json, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    tarn::Learner& learner = model->learner;
    if (count > 0 && config != nullptr) c::refuse("config", "names data, so it must be null beside samples");
    const std::string text =
        (count > 0 ? learner.evaluate(dataset_of(learner, samples, count)) : learner.evaluate(config_of(config)))
            .json();
    return std::strcpy(new char[text.size() + 1], text.c_str());  // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
  });
}

void tarn_text_free(char* text) { delete[] text; }  // NOLINT(readability-non-const-parameter)

tarn_status tarn_model_predict(tarn_model* model, const tarn_sample* sample, const tarn_prediction** prediction) {
  return c::create(__func__, prediction, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    const tarn::Predictor& predictor = model->learner.predictor();
    return new OwnedPrediction(predictor.predict_one(c::given(sample, "sample")->input), predictor);
  });
}

void tarn_prediction_free(const tarn_prediction* prediction) { delete static_cast<const OwnedPrediction*>(prediction); }

tarn_status tarn_model_features(tarn_model* model, tarn_sample* const* samples, size_t count, const char* layer,
                                const tarn_features** features) {
  return c::create(__func__, features, [&] {
    const std::lock_guard lock(c::given(model, "model")->mutex);
    std::vector<tarn::SampleInput> inputs;
    for (const tarn_sample* sample : c::given(samples, count, "samples"))
      inputs.push_back(c::given(sample, "a sample")->input);
    return new OwnedFeatures(model->learner.predictor().features(inputs, layer != nullptr ? layer : ""));
  });
}

tarn_status tarn_model_nearest(tarn_model* model, const tarn_features* queries, const tarn_features* among,
                               size_t count, int64_t* indices, float* similarities) {
  return with_model(__func__, model, [&](const tarn::Learner& learner) {
    if (count > features_in(among, "among").places.size()) c::refuse("count", "is more than the rows of among");
    const tarn::Neighbors found = tarn::nearest(features_in(queries, "queries"), features_in(among, "among"),
                                                static_cast<int64_t>(count), learner.network().device());
    std::ranges::copy(found.indices.values<int64_t>(), c::given(indices, "indices"));
    std::ranges::copy(found.similarities.values<float>(), c::given(similarities, "similarities"));
  });
}

void tarn_features_free(const tarn_features* features) { delete static_cast<const OwnedFeatures*>(features); }
