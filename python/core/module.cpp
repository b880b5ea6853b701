// tarn._core: the little that the package cannot do in Python. _core.pyi lists it.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "split_step.hpp"
#include "tarn/tarn.hpp"
#include "watcher.hpp"

namespace tarn::python {
namespace {

using Path = std::filesystem::path;
using Paths = std::vector<Path>;
using Names = std::vector<std::string>;

Learner open_learner(const Path& path, const nb::dict& tables) {
  const Setting config = setting_of(tables);
  return without_gil([&] { return Learner(path, config); });
}

Learner assemble(const std::vector<int64_t>& input, const nb::list& layers,
                 const std::map<std::string, HostArray>& weights, const nb::dict& tables) {
  const Setting config = setting_of(tables);
  auto network = network_of(layers);
  TensorFile file;
  for (const auto& [name, array] : weights) file.arrays[name] = array_of(array);
  return without_gil([&] {
    network->build(Shape(input).batched(1), open_device(config), seed_of(config));
    load_weights(*network, std::move(file), "the module");
    return Learner({std::move(network), {}}, config);
  });
}

nb::list history_of(const Learner& learner) {
  nb::list epochs;
  for (const auto& [epoch, train_loss, test, seconds] : learner.history()) {
    nb::dict line;
    line["epoch"] = epoch;
    line["train_loss"] = train_loss;
    line["seconds"] = seconds;
    if (test) {
      line["test_loss"] = test->loss;
      for (const Metric& metric : find_task(test->task).metrics)
        line[nb::cast("test_" + metric.name)] = test->metric(metric.name);
    }
    epochs.append(line);
  }
  return epochs;
}

using Samples = std::shared_ptr<const Dataset>;

void fit_samples(Learner& learner, const Samples& samples, const Samples& held_out, const nb::dict& tables,
                 nb::handle write, bool redraws) {
  const Setting config = setting_of(tables);
  FitOptions options = read_fit_options(config);
  Watcher watcher(write, redraws);
  watcher.watch(options);
  watcher.run([&] { learner.fit(samples, config, options, held_out); });
}

void fit_arrays(Learner& learner, const nb::tuple& labelled, const std::optional<nb::tuple>& held_out,
                const nb::dict& tables, nb::handle write, bool redraws) {
  fit_samples(learner, dataset_of(labelled), held_out ? dataset_of(*held_out) : nullptr, tables, write, redraws);
}

void fit_files(Learner& learner, const Paths& paths, const nb::dict& tables, nb::handle write, bool redraws) {
  std::vector<LabelledSample> samples;
  for (const Path& path : paths) samples.push_back({path});
  fit_samples(learner, without_gil([&] { return learner.dataset_of(samples); }), {}, tables, write, redraws);
}

Names overrides_of(const nb::dict& settings) {
  Names overrides;
  for (const auto& [key, value] : settings)
    overrides.push_back(std::string(nb::str(key).c_str()).append("=").append(setting_of(value).str()));
  return overrides;
}

Learner train_recipe(const Paths& configs, const nb::dict& settings, const std::optional<Path>& out,
                     const std::optional<Path>& weights, bool resume, bool overwrite, nb::handle write, bool redraws) {
  using enum ExistingRun;
  Watcher watcher(write, redraws);
  Recipe recipe;
  watcher.run([&, overrides = overrides_of(settings)] { recipe = make_recipe(configs, overrides); });
  recipe.out = out.value_or("");
  recipe.existing = resume ? Resume : overwrite ? Overwrite : Refuse;
  recipe.weights = weights.value_or("");
  for (const std::string& note : write.is_none() ? Names() : recipe.notes) write(text_of(note + '\n'));
  std::optional<Learner> learner;
  watcher.run([&] { learner = Learner::train(recipe, [&](FitOptions& options) { watcher.watch(options); }); });
  return std::move(learner.value());
}

nb::list lines_of(const Names& notes) {
  nb::list lines;
  for (const std::string& note : notes) lines.append(text_of(note));
  return lines;
}

nb::tuple look_at(const Paths& sources, const nb::dict& settings, const Path& out) {
  Look found;
  Watcher(nb::none(), false).run([&, overrides = overrides_of(settings)] { found = look(sources, overrides, out); });
  return nb::make_tuple(found.page, lines_of(found.notes), lines_of(found.problems));
}

nb::tuple evaluate_files(Learner& learner, const Paths& sources, const nb::dict& settings,
                         const std::optional<Path>& out) {
  const Names overrides = overrides_of(settings);
  Names notes;
  const std::string json = without_gil([&] {
    return learner.evaluate(test_settings(learner.info(), sources, overrides), &notes, out.value_or("")).json();
  });
  return nb::make_tuple(json, lines_of(notes));
}

void fetch_model(const std::string& name) {
  const nb::gil_scoped_acquire acquired;
  nb::module_::import_("tarn._hub").attr("fetch_model")(name);
}

nb::tuple prediction_of(Prediction prediction, const Predictor& predictor) {
  const bool has_image = !prediction.image.pixels.empty() && prediction.written.empty();
  return nb::make_tuple(predictor.json(prediction), has_image ? numpy_of(std::move(prediction.image)) : nb::none(),
                        prediction.out_of_range);
}

nb::tuple predict_sample(Learner& learner, const SampleInput& input) {
  return prediction_of(without_gil([&] { return learner.predictor().predict_one(input); }), learner.predictor());
}

nb::tuple predict_files(Learner& learner, const Paths& paths, const std::optional<Path>& out) {
  nb::list predictions;
  Names notes;
  const auto take = [&](Prediction prediction) {
    const nb::gil_scoped_acquire acquired;
    predictions.append(prediction_of(std::move(prediction), learner.predictor()));
    Watcher::check_signals();
  };
  without_gil([&] {
    if (out) return learner.predictor().predict_into(paths, *out, take, &notes);
    for (const Path& path : paths) learner.predictor().predict_each(path, take, &notes);
  });
  return nb::make_tuple(predictions, lines_of(notes));
}

nb::tuple features_of(Learner& learner, const std::vector<SampleInput>& inputs, const std::string& layer) {
  Names notes;
  Features found = without_gil([&] { return learner.predictor().features(inputs, layer, &notes); });
  return nb::make_tuple(numpy_of(std::move(found.values)), lines_of(found.places), found.origin, lines_of(notes));
}

nb::tuple features_of_rows(Learner& learner, const HostArray& x, const std::string& layer) {
  const Array batch = array_of(x);
  std::vector<SampleInput> rows;
  rows.reserve(static_cast<size_t>(batch.shape().batch()));
  for (int64_t row = 0; row < batch.shape().batch(); ++row) rows.emplace_back(batch.row(row).to_vector());
  return features_of(learner, rows, layer);
}

nb::tuple nearest_rows(const Learner& learner, const HostArray& queries, const std::string& queries_origin,
                       const HostArray& among, const std::string& among_origin, int64_t count) {
  const Features asked{array_of(queries), {}, queries_origin};
  const Features known{array_of(among), {}, among_origin};
  Neighbors found = without_gil([&] { return nearest(asked, known, count, learner.network().device()); });
  return nb::make_tuple(numpy_of(std::move(found.indices)), numpy_of(std::move(found.similarities)));
}

nb::tuple describe(Learner& learner) {
  const Predictor& predictor = learner.predictor();
  const Shape& shape = predictor.sample_shape();
  const Shape output = learner.network().output_shape().sample();
  Names classes;
  for (int64_t label = 0; label < predictor.classes(); ++label) classes.push_back(predictor.class_name(label));
  return nb::make_tuple(predictor.task().name, std::vector(shape.begin(), shape.end()),
                        std::vector(output.begin(), output.end()), classes, predictor.uint16_unit());
}

void define_learner(nb::module_& core) {
  using nb::arg;
  nb::class_<Learner>(core, "Learner")
      .def("describe", describe)
      .def("history", history_of)
      .def("evaluate_files", evaluate_files, arg(), arg(), arg().none())
      .def("evaluate_arrays",
           [](Learner& learner, const nb::tuple& labelled) {
             const auto samples = dataset_of(labelled);
             return without_gil([&] { return learner.evaluate(samples).json(); });
           })
      .def(
          "export",
          [](const Learner& learner, const Path& path, bool normalize) { learner.export_onnx(path, {normalize}); },
          nb::call_guard<nb::gil_scoped_release>())
      .def("export_decoded", &Learner::export_decoded_onnx, nb::call_guard<nb::gil_scoped_release>())
      .def("fit", fit_arrays, arg(), arg().none(), arg(), arg().none(), arg())
      .def("fit_files", fit_files, arg(), arg(), arg().none(), arg())
      .def("outputs",
           [](Learner& learner, const HostArray& x) {
             const Array batch = array_of(x);
             return numpy_of(without_gil([&] { return learner.outputs(batch); }));
           })
      .def("predict_files", predict_files, arg(), arg().none())
      .def("predict_values",
           [](Learner& learner, const HostArray& values) {
             return predict_sample(learner, array_of(values).to_vector());
           })
      .def("predict_image",
           [](Learner& learner, const HostArray& pixels) { return predict_sample(learner, image_of(pixels)); })
      .def("predict_sound",
           [](Learner& learner, const HostArray& samples, int64_t rate) {
             return predict_sample(learner, Sound{array_of(samples).to_vector(), rate});
           })
      .def("features_of_files",
           [](Learner& learner, const Paths& paths, const std::string& layer) {
             return features_of(learner, {paths.begin(), paths.end()}, layer);
           })
      .def("features_of_rows", features_of_rows)
      .def("nearest", nearest_rows)
      .def("weights",
           [](const Learner& learner) {
             nb::dict arrays;
             TensorFile file = weights_of(learner.network());
             for (auto& [name, array] : file.arrays) arrays[name.c_str()] = numpy_of(std::move(array));
             return arrays;
           })
      .def("freeze", [](const Learner& learner, const std::string& name) { learner.network().freeze(name); })
      .def("save", &Learner::save, nb::call_guard<nb::gil_scoped_release>());
}

void translate_error(const std::exception_ptr& thrown, void* type) {
  const auto raise = [&](const std::exception& error) {
    PyErr_SetObject(static_cast<PyObject*>(type), text_of(error.what()).ptr());
  };
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    raise(error);
  } catch (const Diverged& error) {
    raise(error);
  } catch (const std::system_error& refusal) {
    raise(refusal);
  }
}

}  // namespace
}  // namespace tarn::python

NB_MODULE(_core, core) {
  using namespace tarn::python;
  using nb::arg;
  nb::set_leak_warnings(false);  // they would be about objects that a notebook still holds
  PyObject* const error = PyErr_NewException("tarn.Error", PyExc_RuntimeError, nullptr);
  core.attr("Error") = nb::handle(error);
  nb::register_exception_translator(translate_error, error);
  core.attr("version") = std::string(tarn::version());
  define_learner(core);
  define_split_step(core);
  core.def("load", open_learner);
  core.def("assemble", assemble);
  core.def("train", train_recipe, arg(), arg(), arg().none(), arg().none(), arg(), arg(), arg().none(), arg());
  core.def("look", look_at);
  core.def("recipes", [] {
    std::map<std::string, std::string> all;
    for (const tarn::ReadyRecipe& recipe : tarn::ready_recipes()) all.emplace(recipe.name, recipe.summary());
    return all;
  });
  tarn::set_model_fetcher(fetch_model);
  core.def("fields_of", [](const std::string& task) {
    Names names;
    for (const tarn::Field& each : tarn::find_task(task).fields) names.push_back(each.name);
    return names;
  });
  core.def("set_exiting", [](bool is_exiting) { Watcher::is_exiting = is_exiting; });
  core.def("run_program", [](const Paths& words) { return tarn::cli::run_program({words.begin(), words.end()}); });
}
