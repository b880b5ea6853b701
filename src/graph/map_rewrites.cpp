// The rewrites that edit element-wise programs.

#include <algorithm>
#include <set>
#include <utility>

#include "graph/recorder.hpp"
#include "graph/rewrites.hpp"
#include "graph/uses.hpp"

namespace tarn {
namespace {

/// Keeps a fused kernel within the arguments and registers that every device has.
constexpr size_t kMaxFusedInputs = 12;

Program* program_of(Node& node) {
  if (auto* map = std::get_if<op::Map>(&node.operation)) return &map->program;
  if (auto* sum = std::get_if<op::Sum>(&node.operation)) return &sum->program;
  return nullptr;
}

const Shape& domain_of(const Node& node) {
  return node.as<op::Map>() != nullptr ? node.as<op::Map>()->shape : node.as<op::Sum>()->shape;
}

/// Builds a program from the parts of others that its results need.
class ProgramBuilder {
 public:
  /// Copies instruction `index` of `node`. Inputs that `inlined` writes are replaced by their formulas.
  size_t copy(Node& node, size_t index, Node* inlined) {
    const auto key = std::pair(&node, index);
    if (const auto known = std::ranges::find(copied_, key, &Copy::first); known != copied_.end()) return known->second;
    Instruction instruction = program_of(node)->code[index];
    if (instruction.opcode == Opcode::Input) {
      const ValueId value = node.inputs[instruction.operands[0]];
      if (inlined != nullptr && inlined->writes(value)) {
        return copy(*inlined, program_of(*inlined)->results[position(inlined->outputs, value)], nullptr);
      }
      instruction.operands[0] = position(inputs_, value);
      if (instruction.operands[0] == inputs_.size()) inputs_.push_back(value);
    }
    for (size_t i = 0; i < arity(instruction.opcode); ++i) {
      instruction.operands[i] = copy(node, instruction.operands[i], inlined);
    }
    return copied_.emplace_back(key, program_.append(instruction)).second;
  }

  /// Rewrites `node` with only the code and inputs that its results need.
  static void rebuild(Node& node, Node* inlined = nullptr) {
    ProgramBuilder builder;
    for (const size_t result : program_of(node)->results) {
      const size_t copied = builder.copy(node, result, inlined);
      builder.program_.results.push_back(copied);
    }
    *program_of(node) = std::move(builder.program_);
    node.inputs = std::move(builder.inputs_);
  }

 private:
  using Copy = std::pair<std::pair<Node*, size_t>, size_t>;

  static size_t position(const std::vector<ValueId>& values, ValueId value) {
    return static_cast<size_t>(std::ranges::find(values, value) - values.begin());
  }

  Program program_;
  std::vector<ValueId> inputs_;
  std::vector<Copy> copied_;
};

void drop_unused_outputs(Node& node, const std::vector<bool>& used) {
  if (Program* program = program_of(node)) {
    for (size_t i = node.outputs.size(); i-- > 0;) {
      if (used[node.outputs[i]]) continue;
      node.outputs.erase(node.outputs.begin() + static_cast<ptrdiff_t>(i));
      program->results.erase(program->results.begin() + static_cast<ptrdiff_t>(i));
    }
    ProgramBuilder::rebuild(node);
  } else if (node.as<op::Pool>() != nullptr || node.as<op::ConvPool>() != nullptr) {
    if (!used[node.outputs.back()]) node.outputs.resize(1);
  }
}

bool can_inline(const Uses& uses, size_t producer, size_t consumer) {
  const Graph& graph = uses.graph;
  const Node& from = graph.nodes[producer];
  const Node& into = graph.nodes[consumer];
  const auto only_consumer_reads = [&](ValueId value) { return uses.has_one_use(value) && into.reads(value); };
  return from.as<op::Map>() != nullptr && domain_of(from) == domain_of(into) &&
         from.inputs.size() + into.inputs.size() <= kMaxFusedInputs &&
         std::ranges::all_of(from.outputs, only_consumer_reads) && uses.can_delay(producer, consumer);
}

/// Makes `node` read the result of one of its instructions from a Map of its own, and returns that Map.
Node extract(Graph& graph, Node& node, size_t instruction) {
  Program& program = *program_of(node);
  Node part{op::Map{{program.code, {instruction}}, domain_of(node)}, node.inputs, {}, node.source};
  ProgramBuilder::rebuild(part);
  part.outputs = {graph.add_value(domain_of(node))};
  program.code[instruction] = {Opcode::Input, {node.inputs.size()}};
  node.inputs.push_back(part.outputs.front());
  ProgramBuilder::rebuild(node);
  return part;
}

/// The instruction that depends on the most inputs, if that is from 2 to `most`.
std::optional<size_t> widest_instruction(const Program& program, size_t most) {
  std::vector<std::set<size_t>> needs(program.code.size());
  std::optional<size_t> widest;
  for (size_t index = 0; index < needs.size(); ++index) {
    const auto& [opcode, operands, constant] = program.code[index];
    if (opcode == Opcode::Input) needs[index] = {operands[0]};
    for (size_t i = 0; i < arity(opcode); ++i)
      needs[index].insert(needs[operands[i]].begin(), needs[operands[i]].end());
    if (needs[index].size() <= most && needs[index].size() > (widest ? needs[*widest].size() : 1)) widest = index;
  }
  return widest;
}

/// Appends to the graph nodes of at most `most` tensors that do what `node` does.
void append_split(Graph& graph, Node node, size_t most) {
  while (program_of(node) != nullptr && node.inputs.size() + node.outputs.size() > most) {
    const auto widest = node.outputs.size() == 1 ? widest_instruction(*program_of(node), most - 1) : std::nullopt;
    if (widest) {
      graph.nodes.push_back(extract(graph, node, *widest));
      continue;
    }
    // Each result gets a node. One that overwrites an input waits in a copy until the others have read that.
    std::vector<Node> copies;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Node single = node;
      program_of(single)->results = {program_of(node)->results[i]};
      single.outputs = {node.outputs[i]};
      ProgramBuilder::rebuild(single);
      if (node.reads(node.outputs[i])) {
        single.outputs = {graph.add_value(domain_of(node))};
        copies.push_back({op::Map{{{{Opcode::Input}}, {0}}, domain_of(node)}, single.outputs, {node.outputs[i]}});
      }
      append_split(graph, std::move(single), most);
    }
    graph.nodes.insert(graph.nodes.end(), copies.begin(), copies.end());
    return;
  }
  graph.nodes.push_back(std::move(node));
}

}  // namespace

void split_wide_formulas(Graph& graph, size_t most) {
  for (Node& node : std::exchange(graph.nodes, {})) append_split(graph, std::move(node), most);
}

void drop_dead_work(Graph& graph) {
  std::vector<bool> used;
  used.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) used.push_back(value.binding.has_value());
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return used[value]; })) continue;
    drop_unused_outputs(*node, used);
    for (const ValueId value : node->inputs) used[value] = true;
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

void fuse_maps(Graph& graph) {
  Uses uses(graph);
  for (size_t consumer = 0; consumer < graph.nodes.size(); ++consumer) {
    Node& node = graph.nodes[consumer];
    if (program_of(node) == nullptr) continue;
    for (const ValueId input : std::vector(node.inputs)) {
      const auto producer = uses.writer(input, consumer);
      if (!producer || !can_inline(uses, *producer, consumer)) continue;
      ProgramBuilder::rebuild(node, &graph.nodes[*producer]);
      uses.update(consumer);
      graph.nodes[*producer].inputs.clear();  // it is dead now, and must not count as a reader
    }
  }
  drop_dead_work(graph);
}

/// If a program is the gradient of a ReLU, leaky or clamped, the input whose value lets the gradient through.
static std::optional<size_t> tested_input(Program program) {
  const auto without_constants = [](Program each) {
    for (Instruction& instruction : each.code) instruction.constant = 0;
    return each;
  };
  program = without_constants(std::move(program));
  const Tensor grad = placeholder({});
  const Tensor y = placeholder({});
  for (const Expr& gate : {rectify_grad(grad, y, 0), where((y > 0) * (y < 1), grad, 0)}) {
    const CompiledFormulas expected = compile_formulas({&gate, 1});
    if (without_constants(expected.program) == program) return expected.inputs.front().is(y) ? 0 : 1;
  }
  return std::nullopt;
}

void repeat_relu_test(Graph& graph) {
  Uses uses(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    if (node.as<op::Map>() == nullptr || graph.values[node.outputs[0]].binding) continue;
    const std::optional<size_t> input = tested_input(*program_of(node));
    if (!input || graph.values[node.inputs[*input]].binding) continue;
    const size_t tested = uses.writer(node.inputs[*input], index).value();
    Node& activation = graph.nodes[tested];
    if (activation.as<op::Map>() == nullptr || domain_of(activation) != domain_of(node)) continue;
    const auto is_full = [&](ValueId value) { return graph.values[value].shape == domain_of(node); };
    if (std::ranges::count_if(activation.inputs, is_full) != 1) continue;

    const ValueId source = *std::ranges::find_if(activation.inputs, is_full);
    const std::vector<size_t> readers = uses.readers(node.outputs[0]);
    const bool all_can_repeat = std::ranges::all_of(readers, [&](size_t at) {
      Node& reader = graph.nodes[at];
      return program_of(reader) != nullptr && domain_of(reader) == domain_of(node) && reader.reads(source) &&
             uses.can_delay(tested, at) && uses.can_delay(index, at);
    });
    if (!all_can_repeat) continue;
    ProgramBuilder::rebuild(node, &activation);
    uses.update(index);
    for (const size_t at : readers) {
      ProgramBuilder::rebuild(graph.nodes[at], &node);
      uses.update(at);
    }
  }
  drop_dead_work(graph);
}

}  // namespace tarn
