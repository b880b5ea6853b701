#include "predict/job.hpp"

#include "config/text.hpp"
#include "data/images/pixels.hpp"
#include "formats/model_table.hpp"
#include "layers/built_in.hpp"
#include "layers/layer_call.hpp"
#include "tarn/probe.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

Shape first_output(Layer& network) {
  if (!network.is_built()) fail("call build() before using the network");
  return network.build(network.sample_shape().batched(1), network.device()).sample();
}

/// Whether numbers that augmentation leaves as they are seem to have a place in the input.
bool looks_like_map(const Shape& target, const Shape& sample) {
  const int64_t pixels = sample.sample().elements();
  return target.rank() > 1 || (pixels >= 16 && target.elements() % pixels == 0);
}

}  // namespace

Job::Job(Layer& model, const TaskType& type, const LossOptions& loss, const ModelInfo& info)
    : network(model),
      options(read_options<PredictOptions>(info.config["predict"], "[predict]")),
      spec{type, {}, {}, loss, activation_of(loss), false, info.class_names, {}, options.min_score, info.calibration},
      normalization(info.normalization) {
  inspect_model();
  bind_task(info.config["data"]);
}

Job::Job(Layer& model, const LossOptions& loss, const Data& data, const Dataset& split, const ModelInfo& info)
    : network(model),
      options(read_options<PredictOptions>(info.config["predict"], "[predict]")),
      spec{.type = data.task.empty() ? task_taking(split, first_output(model), loss) : find_task(data.task),
           .input = split.sample_shape(),
           .output = {1},
           .loss = loss,
           .activation = activation_of(loss),
           .class_names = data.class_names,
           .min_score = options.min_score,
           .calibration = info.calibration},
      normalization(data.normalization) {
  if (is_scored(spec.type)) inspect_model();
  bind_task(data.settings);
}

void Job::inspect_model() {
  first_output(network);  // throws unless it is built
  spec.input = network.sample_shape();
  spec.ignored = ignored_class(spec.loss);
  const std::string last = wiring() != nullptr ? wiring()->final_type() : "";
  if (last == (spec.takes_classes() ? "softmax" : "sigmoid") && spec.activation != Activation::None) {
    left_out_ = last;
  } else if (last == "softmax") {
    spec.activation = Activation::None;
  }
  spec.gives_probabilities = spec.activation != Activation::None || last == "softmax";
  const std::vector<std::string> names = network.output_names();
  const Tensors all = network.build_all({placeholder(spec.input.batched(1))}, network.device());
  for (const std::string& name : spec.type.outputs) {
    const size_t at = spec.type.outputs.size() == 1 ? 0 : to_size(std::ranges::find(names, name) - names.begin());
    if (at == names.size())
      fail(R"(the task "{}" reads the output "{}", which the model lacks. {})", spec.type.name, name,
           suggest(name, names));
    output_shapes.push_back(all.at(outputs_.emplace_back(at)).shape().sample());
  }
  spec.output = output_shapes.front();
  if (spec.type.sizing == Sizing::Crop && (spec.input.rank() < 2 || spec.output.rank() != spec.input.rank())) {
    fail("{}: gives {} for an input of {}, but the task \"{}\" needs an output for each pixel", end_title(),
         spec.output.str(), spec.input.str(), spec.type.name);
  }
}

void Job::bind_task(const Setting& data) {
  task = spec.type.make(spec);
  classes = {task->classes(), spec.class_names, task_colors(spec.type, data, task->classes()), spec.ignored,
             spec.gives_probabilities};
  if (data["label_numbers"]) decode(data["label_numbers"], classes.numbers);
}

void Job::set_calibration(Setting calibration) {
  spec.calibration = std::move(calibration);
  task = spec.type.make(spec);
}

Network* Job::wiring() const { return is_built_in(network) ? dynamic_cast<Network*>(&network) : nullptr; }

std::string Job::end_title() const {
  return (wiring() != nullptr ? wiring()->layer(wiring()->size() - 1) : network).title();
}

// The layers whose results are passed over still run, and the plan then drops them as dead work.
Tensors Job::forward(const Tensor& input, std::optional<Mode> mode, const Substitute& substitute) const {
  std::vector<std::pair<Tensor, Tensor>> logits_by_result;
  const LayerCall::Listener listener = [&](Layer& layer, const Tensors& inputs, const std::function<Tensors()>& run) {
    Tensors results = run();
    if (&layer == substitute.layer) results.front() = substitute.output;
    if (layer.type() == left_out_) logits_by_result.emplace_back(results.front(), inputs.front());
    return results;
  };
  const ScopedValue listening(LayerCall::listener, &listener);
  Tensors outputs = mode ? network.forward_all({input}, *mode) : network.call({input});
  for (const auto& [result, logits] : logits_by_result)
    std::ranges::replace_if(outputs, std::bind_front(&Tensor::is, result), logits);
  outputs.resize(network.output_names().size());
  return outputs;
}

Tensor Job::infer(const Tensor& input, Layer& layer) const {
  const Probe probe(layer);
  infer(input);
  return probe.output();
}

NamedTensors Job::for_task(const Tensors& outputs) const {
  NamedTensors named;
  for (const std::string& name : spec.type.outputs)
    named.add(name, outputs.at(outputs_.empty() ? 0 : outputs_.at(named.size())));
  return named;
}

Example Job::conformed(const Example& given, Filter filter) const {
  const std::vector<Field>& fields = spec.type.fields;
  if (fields.empty()) return given;
  Example own{.noise = given.noise};
  if (spec.type.sizing != Sizing::Resize) own.set("input", given.at("input"));
  // A single target is the single field, whatever its name.
  const bool is_single = fields.size() == 1 && given.values.size() <= (given["input"] ? 2 : 1);
  for (const auto& [name, kind] : fields) {
    const AnyValue value = is_single ? first_target(given) : given.at(name);
    if (own.set(name, value && &value.kind() == kind ? value : kind->converted(value, spec.output))) continue;
    fail(R"(has {} as its target, but the task "{}" takes {})", value ? value.kind().traits.noun : "nothing",
         spec.type.name, kind->traits.noun);
  }
  return spec.type.sizing == Sizing::Letterbox ? letterboxed(std::move(own), spec.input, filter) : own;
}

Example Job::example(const Dataset& data, int64_t index) const {
  Example given = data.example(index);
  if (spec.type.sizing != Sizing::Resize && given.input() == nullptr) {
    std::vector<float> values(to_size(spec.input.elements()));
    data.read(index, values);
    given.set("input", image_of(values, spec.input[0], spatial_size(spec.input)));
  }
  return at_sample(data, index, [&] { return conformed(given); });
}

void Job::check(const Dataset& data, const Augmentation& augmentation) const {
  const Shape sample = data.sample_shape();
  if (spec.input != sample && spec.input != Shape{sample.elements()}) {
    fail("the model's input is {}, but the data's samples are {}. Change model.input.", spec.input.str(), sample.str());
  }
  if (data.size() < 1) fail("the data set is empty");
  const Example first = example(data, 0);
  task->check();
  if (outputs_.size() > 1 && std::ranges::any_of(network.loss_weights(), [](double weight) { return weight != 1; }))
    fail(R"(the task "{}" weighs its outputs itself. Leave out model.loss_weights.)", spec.type.name);
  for_each_target(first, [&](const std::string& name, const AnyValue& value) {
    if (!augmentation.is_geometric() || value.kind().traits.is_spatial || value.kind().traits.has_classes) return;
    if (spec.output.rank() < 2 && !looks_like_map(value.kind().numbers(value).shape(), sample)) return;
    fail(R"("{}" has a number for each pixel, and augmentation would move the input but not the target. )"
         R"(Name a task that moves it, such as "segment" or "restore".)",
         name);
  });
}

void Job::check_gives_logits() const {
  if (spec.activation == Activation::None || is_plain_network(network, is_built_in)) return;
  Graph graph;
  Recorder recorder(graph, network.device());
  const ValueId output = recorder.value_of(infer(recorder.symbol_like(placeholder(spec.input.batched(1)))).front());
  for (const Node& node : graph.nodes) {
    if (node.outputs != std::vector{output}) continue;
    const auto* map = node.as<op::Map>();
    const bool is_sigmoid = map != nullptr && map->program.code[map->program.results.front()].opcode == Opcode::Sigmoid;
    if (spec.activation == Activation::Softmax ? node.as<op::Softmax>() != nullptr : is_sigmoid)
      fail("{}: gives probabilities, and the loss would squash them again. Return logits.", end_title());
  }
}

}  // namespace tarn
