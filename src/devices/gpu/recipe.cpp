#include "devices/gpu/recipe.hpp"

#include <algorithm>
#include <utility>

#include "tensor/fail.hpp"
#include "tensor/numbers.hpp"

namespace tarn::gpu {
namespace {

/// A node with a tensor this large gets programs of its own.
constexpr int64_t kLargeElements = 1 << 15;
/// About how many elements one thread of a CPU takes: enough to hide what starting it costs.
constexpr int64_t kCpuChunk = 2048;
constexpr size_t kWorkspaceAlignment = 256;

/// Constants turn divisions into multiplications and unroll loops. OpenCL drivers take tenths of a second for each
/// program, so there small tensors share theirs.
bool repays_compiling(Dialect dialect, const Graph& graph, const Node& node) {
  const auto is_large = [&](ValueId value) { return graph.values[value].shape.elements() >= kLargeElements; };
  return (dialect == Dialect::Cuda && graph.replayed) || std::ranges::any_of(node.inputs, is_large) ||
         std::ranges::any_of(node.outputs, is_large);
}

struct Resolver {
  const Operands& operands;

  Argument operator()(const Place& place) const {
    if (place.kind == Place::Kind::Workspace) return operands.workspace + place.offset;
    return (place.kind == Place::Kind::Input ? operands.inputs : operands.outputs)[place.index] + place.offset;
  }
  Argument operator()(int32_t value) const { return value; }
  Argument operator()(float value) const { return value; }
};

}  // namespace

Place Place::operator+(int64_t floats) const { return {kind, index, offset + to_size(floats) * sizeof(float)}; }

Recipe::Recipe(Compiler& compiler, const Graph& graph, const Node& node)
    : compiler_(compiler),
      graph_(graph),
      node_(node),
      fixes_sizes_(repays_compiling(compiler.dialect(), graph, node)) {}

int64_t Recipe::lanes_for(int64_t columns, int64_t widest) const {
  if (!for_cpu() || columns < 4) return 1;
  return columns >= widest ? widest : (columns >= 8 ? 8 : 4);
}

Place Recipe::workspace(int64_t floats) {
  const size_t bytes = round_up(to_size(to_index({"workspace", floats})) * sizeof(float), kWorkspaceAlignment);
  return {Place::Kind::Workspace, 0, std::exchange(workspace_bytes_, workspace_bytes_ + bytes)};
}

int32_t Recipe::to_index(const Constant& size) const {
  if (!std::in_range<int32_t>(size.value)) {
    fail("{} giving {} is too large for this device's 32-bit indices: {} is {}", name_of(node_.operation),
         output_value(0).shape.str(), size.name, size.value);
  }
  return static_cast<int32_t>(size.value);
}

void Recipe::add(const Call& call) {
  Constants constants = call.constants;
  constants.push_back({"LANES", call.lanes});
  std::vector<Parameter> parameters = call.parameters;
  std::string body = "#define SIZES ";
  const auto pass = [&](const Constant& size) {
    body += ", int " + size.name;
    parameters.emplace_back(to_index(size));
  };
  for (const Constant& count : call.counts) pass(count);
  for (const Constant& size : call.sizes) {
    if (fixes_sizes_) {
      constants.push_back({size.name, to_index(size)});
    } else {
      pass(size);
    }
  }
  size_t bytes = 0;
  for (const Parameter& parameter : parameters) bytes += std::holds_alternative<Place>(parameter) ? 16 : 4;
  if (parameters.size() > Launcher::kMaxArguments || bytes > Launcher::kMaxArgumentBytes) {
    fail("{} has too many operands for one kernel. Split its formulas.", name_of(node_.operation));
  }
  body += '\n';
  body += kernel_file("common");
  body += call.generated;
  for (const std::string_view file : call.files) body += kernel_file(file);
  const Source source = make_source(compiler_.dialect(), call.kernel, to_size(call.threads), constants, body);
  const Grid grid{to_size(to_index({"the grid", call.groups[0]})), to_size(call.groups[1]), 1};
  launches_.push_back({compiler_.compile(source), grid, std::move(parameters)});
}

void Recipe::add_over(Call call, int64_t rows, int64_t columns) {
  call.counts.push_back({"ROWS", rows});
  call.sizes.push_back({"COLUMNS", columns});
  if (for_cpu()) {
    const int64_t chunk = ceil_div(kCpuChunk, columns);
    call.sizes.push_back({"CHUNK", chunk});
    call.groups[0] = ceil_div(rows, chunk);
  } else {
    call.threads = kGpuThreads;
    call.groups[0] = ceil_div(rows * columns, kGpuThreads);
  }
  add(call);
}

void Recipe::add_over(Call call, const Shape& shape) {
  add_over(std::move(call), shape.batch() * shape.positions(), shape.channels());
}

Kernel Recipe::finish() {
  const auto launch_all = [launches = std::move(launches_)](const Operands& operands) {
    std::array<Argument, Launcher::kMaxArguments> arguments;
    for (const Launch& launch : launches) {
      const auto resolve = [&](const Parameter& parameter) { return std::visit(Resolver{operands}, parameter); };
      const auto end = std::ranges::transform(launch.parameters, arguments.begin(), resolve).out;
      launch.launcher->launch(launch.grid, {arguments.begin(), end});
    }
  };
  return {"tarn", launch_all, workspace_bytes_};
}

}  // namespace tarn::gpu
