#pragma once

#include <memory>

#include "formats/onnx/model.hpp"

/// A graph's tensors have their batch and their channels anywhere, and a layer's have them first. So a graph's tensor
/// is kept as a view of a layer's output, and a layer that reorders it is added only where the next one needs that.
namespace tarn::onnx {

/// A layer of the model that an import builds.
struct ImportedLayer {
  std::string type;
  /// One sample's shape at the output.
  Shape shape;
  Setting::Table options{};
  /// Slots: indices into the imported layers.
  std::vector<size_t> inputs{};
  std::map<std::string, Array> weights{};
  /// The name that the file suggests.
  std::string name{};
  /// For "max_unpool", the slot of its pooling.
  std::optional<size_t> pool{};

  bool is(std::string_view wanted) const { return type == wanted; }
};

/// The first slots, of the type "input", stand for the inputs. A layer that a later one takes over or looks through
/// stays, unread, until `finish`.
using ImportedLayers = std::vector<ImportedLayer>;

/// A layer's options without those at their defaults. Throws if one is not valid.
Setting::Table chosen_options(const std::string& type, const Setting::Table& options);

struct ModelDefinition {
  /// The `[model]` table, with a line for each layer.
  std::string toml;
  TensorFile weights;
};

/// Names and lists the layers that the outputs depend on.
ModelDefinition finish(ImportedLayers layers, const std::vector<size_t>& outputs);

struct Constant {
  std::shared_ptr<const Array> array;
  /// That of the initializer it was made from, if any.
  std::string name{};
};

/// The axis that holds the batch, perhaps merged with others, and the entries along it from one sample to the next.
struct BatchPlace {
  size_t axis = 0;
  int64_t inner = 1;
  bool operator==(const BatchPlace&) const = default;
};

/// A tensor of the graph that a layer computes.
struct Variable {
  static constexpr int64_t kNoAxis = -1;

  size_t slot = 0;
  /// One sample's shape in that layer.
  Shape shape;
  /// For each axis in the graph, the axis of `shape` that it is. One of size 1 need not have a partner, on either side.
  Ints axes;
  /// Absent in a constant, and in a graph for batches of one, where all of a tensor is the sample's.
  std::optional<BatchPlace> batch{};
  /// Whether nothing else reads the layer, so that its weights may still change.
  bool exclusive = true;

  size_t rank() const { return axes.size(); }
  /// One sample's share of each axis.
  Ints sizes() const;
  /// For each axis of `shape`, that of the graph.
  Ints order() const;
  /// `shape` with another size for one of the graph's axes.
  Shape resized(size_t axis, int64_t size) const { return shape.with(static_cast<int>(axes[axis]), size); }
  /// Throws if work along this axis would mix the samples.
  void expect_no_batch(size_t axis) const;
  /// The same values with the graph's axes in another order, or with further ones of size 1 in front.
  Variable transposed(const Ints& order) const;
  Variable with_rank(size_t wanted) const;
};

/// Adds the layers of an imported model.
class Builder {
 public:
  /// With the batch.
  Ints sizes(const Variable& x) const;
  const ImportedLayer& layer_of(const Variable& x) const { return layers[x.slot]; }
  /// The output of a slot as a graph's tensor `[batch, channels, ...]`.
  Variable samples_of(size_t slot) const;

  /// Adds a layer whose output has the axes of `like`.
  Variable add(ImportedLayer layer, Variable like);
  /// Adds one that reads `x`, and by default keeps its shape.
  Variable apply(const Variable& x, const std::string& type, Setting::Table options = {},
                 const std::optional<Shape>& shape = {});
  Variable constant(const Constant& constant);
  /// The values of a variable that was made from a constant; otherwise null.
  const Array* values_of(const Variable& x) const;

  /// `x` as the output of a layer that has the graph's axes in this order. It must list all that are above size 1.
  Variable arranged(Variable x, const Ints& order);
  /// The same with one axis as the channels, and with `[batch, channels, ...]` as in the graph.
  Variable with_channels(const Variable& x, size_t axis);
  Variable as_samples(const Variable& x);
  /// `x` with other sizes in the graph, the batch included.
  Variable reshaped(const Variable& x, Ints wanted);

  /// To be called before making an array, so that memory and time stay in proportion to the file.
  void spend(int64_t elements);

  /// A batch size that no other size is likely to be a multiple of.
  static constexpr int64_t kOpenBatch = 1'000'003;

  ImportedLayers layers;
  /// The batch size in shape computations.
  int64_t batch = kOpenBatch;

 protected:
  int64_t budget_ = 0;

 private:
  size_t add_slot(ImportedLayer layer);
  size_t add_once(ImportedLayer layer);
  size_t add_constant(const Array& sample, bool learned, const std::string& name);
  size_t reshaped_slot(size_t slot, const Shape& shape);
  size_t permuted_slot(size_t slot, const Ints& order);

  std::map<std::string, size_t> added_once_;
};

/// Throws unless the sizes are positive, and their product is an int64.
int64_t product_of(std::span<const int64_t> sizes);
/// `first`, `first + 1`, and so on, before `end`.
Ints axes_from(size_t first, size_t end);
/// A copy with its axes in another order.
Array transposed(Builder& graph, const Array& array, const Ints& order);
/// Whether a constant of this name was a parameter, as far as a name can tell.
bool is_learned(const std::string& name);
/// "fc" for "fc.weight" or "fc.bias"; otherwise empty.
std::string owner_of(const std::string& name);

}  // namespace tarn::onnx
