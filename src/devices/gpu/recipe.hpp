#pragma once

#include <variant>
#include <vector>

#include "devices/gpu/source.hpp"
#include "graph/serial_plan.hpp"

namespace tarn::gpu {

/// Where a kernel's tensor lies, before the addresses of a run are known.
struct Place {
  enum class Kind : uint8_t { Input, Output, Workspace };

  Kind kind = Kind::Workspace;
  size_t index = 0;
  size_t offset = 0;

  /// The place that many floats further on.
  Place operator+(int64_t floats) const;
};

using Parameter = std::variant<Place, int32_t, float>;

/// One launch.
struct Call {
  std::string kernel;
  /// The files to compile, in order, after common.cl and `generated`.
  std::vector<std::string_view> files;
  std::vector<Parameter> parameters{};
  /// Always fixed when the program is built.
  Constants constants{};
  /// Fixed for large tensors, otherwise arguments.
  Constants sizes{};
  /// Always arguments, so that all batch sizes share a program.
  Constants counts{};
  std::string generated{};
  int64_t lanes = 1;
  int64_t threads = 1;
  std::array<int64_t, 2> groups{1, 1};
};

/// Collects the launches and the workspace of one node.
class Recipe {
 public:
  static constexpr int64_t kGpuThreads = 256;
  static constexpr int64_t kMaxParts = 65535;

  Recipe(Compiler& compiler, const Graph& graph, const Node& node);

  bool for_cpu() const { return compiler_.tiles() == Tiles::Cpu; }
  bool has_long_sums() const { return tarn::has_long_sums(graph_, node_); }
  /// The widest vector of up to `widest` floats that fits in a row. Always 1 for a GPU.
  int64_t lanes_for(int64_t columns, int64_t widest = 8) const;

  size_t inputs() const { return node_.inputs.size(); }
  size_t outputs() const { return node_.outputs.size(); }
  const GraphValue& input_value(size_t index) const { return graph_.input(node_, index); }
  const GraphValue& output_value(size_t index) const { return graph_.output(node_, index); }
  /// An absent operand gives the first one, which the kernel must then leave alone.
  Place input(size_t index) const { return {Place::Kind::Input, index < inputs() ? index : 0}; }
  Place output(size_t index) const { return {Place::Kind::Output, index < outputs() ? index : 0}; }
  Place workspace(int64_t floats);

  /// Compiles a call and queues it after the others.
  void add(const Call& call);
  /// Adds a kernel that walks a matrix with FOR_ROWS and FOR_COLUMNS.
  void add_over(Call call, int64_t rows, int64_t columns);
  /// Adds a call with a row for each position of `shape` and a column for each channel.
  void add_over(Call call, const Shape& shape);

  Kernel finish();

 private:
  struct Launch {
    std::shared_ptr<Launcher> launcher;
    Grid grid;
    std::vector<Parameter> parameters;
  };

  int32_t to_index(const Constant& size) const;

  Compiler& compiler_;
  const Graph& graph_;
  const Node& node_;
  bool fixes_sizes_;
  size_t workspace_bytes_ = 0;
  std::vector<Launch> launches_;
};

}  // namespace tarn::gpu
