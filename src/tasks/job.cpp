#include "tasks/job.hpp"

#include "data/images/pixels.hpp"
#include "data/pairs/masks.hpp"
#include "formats/model_table.hpp"
#include "graph/recorder.hpp"
#include "layers/built_in.hpp"
#include "tasks/catalog.hpp"
#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn {
namespace {

Shape one_output(Layer& network) {
  if (!network.is_built()) fail("call build() before using the network");
  return network.build(network.sample_shape().batched(1), network.device());
}

}  // namespace

Job::Job(Layer& model, const Task& its_task, const LossOptions& loss, const Setting& data)
    : network(model), task(its_task), head{{}, {}, loss, link_of(loss)} {
  find_head(data);
}

Job::Job(Layer& model, const LossOptions& loss, const Data& data, const Dataset& part)
    : network(model),
      task(data.task.empty() ? task_for({}, part, one_output(model), loss) : find_task(data.task)),
      head{part.sample_shape(), {1}, loss, link_of(loss)} {
  if (is_raw()) {
    head.fields = part.target_fields();
  } else {
    find_head(data.settings);
  }
  head.class_names = data.class_names;
}

void Job::find_head(const Setting& data) {
  head.output = one_output(network).sample();
  head.input = network.sample_shape();
  head.ignored = ignored_class(head.loss);
  const std::string last = wiring() != nullptr ? wiring()->final_type() : "";
  if (last == (head.link == Link::Softmax ? "softmax" : "sigmoid") && head.link != Link::None) {
    skipped_ = last;
  } else if (last == "softmax") {
    head.link = Link::None;
  }
  head.gives_probabilities = head.link != Link::None || last == "softmax";
  if (data["classes"]) decode(data["classes"], head.class_names);
  if (!task.takes_any_size()) return;
  if (head.input.rank() < 2 || head.output.rank() != head.input.rank()) {
    fail("{}: gives {} for an input of {}, but the task \"{}\" needs an answer for each cell", end_title(),
         head.output.str(), head.input.str(), task.name());
  }
  head.colors = class_colors(data, classes() + (task.has_boxes() ? 1 : 0));
  if (!task.has_boxes()) return;
  head.colors.erase(head.colors.begin());  // that of a background
  head.min_score = 0.3;
}

Network* Job::wiring() const { return is_built_in(network) ? dynamic_cast<Network*>(&network) : nullptr; }

bool Job::is_raw() const { return task.name() == kRawTask; }

std::string Job::end_title() const {
  return (wiring() != nullptr ? wiring()->layer(wiring()->size() - 1) : network).title();
}

Tensors Job::infer_all(const Tensor& input) const {
  Tensors outputs = without_layers(0, 0, [&] { return network.forward_all({input}, Mode::Inference); });
  outputs.resize(network.output_names().size());
  return outputs;
}

void Job::check(const Dataset& data, const Augmentation& augmentation) const {
  const Shape sample = data.sample_shape();
  if (head.input != sample && head.input != Shape{sample.elements()}) {
    fail("the model's input is {}, but the data's samples are {}. Change model.input.", head.input.str(), sample.str());
  }
  if (data.size() < 1) fail("the data set is empty");
  if (head.output.rank() != 1 && data.target_size() == 0 && !task.has_boxes()) {
    fail("{}: gives {} per sample, but the data has one class for each. End the model with flatten or linear.",
         end_title(), head.output.str());
  }
  task.check(head, data, augmentation);
}

void Job::check_gives_logits() const {
  if (head.link == Link::None || is_plain_network(network, is_built_in)) return;
  Graph graph;
  Recorder recorder(graph, network.device());
  const ValueId output = recorder.value_of(infer(recorder.symbol_like(placeholder(head.input.batched(1)))));
  for (const Node& node : graph.nodes) {
    if (node.outputs != std::vector{output}) continue;
    const auto* map = node.as<op::Map>();
    const bool is_sigmoid = map != nullptr && map->program.code[map->program.results.front()].opcode == Opcode::Sigmoid;
    if (head.link == Link::Softmax ? node.as<op::Softmax>() != nullptr : is_sigmoid)
      fail("{}: gives probabilities, and the loss would squash them again. Return logits.", end_title());
  }
}

ImagePair Job::pair_of(const Dataset& data, int64_t index) const {
  if (ImagePair own = data.pair(index); own.input != nullptr) return own;
  std::vector<float> values(to_size(head.input.elements()));
  std::vector<float> target(to_size(data.target_size()));
  data.read(index, values);
  data.read_target(index, target);
  return {std::make_shared<Image>(image_of(values, head.input[0], sides_of(head.input))),
          std::make_shared<Image>(
              image_of(target, data.target_size() / head.output.sample().elements(), sides_of(head.output)))};
}

}  // namespace tarn
