#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "graph/operation.hpp"

namespace tarn {

/// Takes the gradients of a call's outputs, and gives those of its inputs. Any of either may be no tensor.
using Pullback = std::function<Tensors(const Tensors& grads)>;

/// The calls of a forward pass that lead from watched tensors to its results, each with only what its gradient needs.
/// It knows a tensor by the mark on its handle, and so does not keep it alive.
class Tape {
 public:
  /// The mark of a handle through which no gradient passes.
  static constexpr uint64_t kDetached = 1;

  /// While it lives, the operations of this thread go on `tape`, or on none.
  class Scope {
   public:
    explicit Scope(Tape* tape);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Tape* outer_;
  };

  static Tape* active();

  /// A new handle to `input`, whose gradient can be asked for.
  Tensor watch(const Tensor& input);
  /// Watches every handle to a weight.
  void watch_weight(const Tensor& weight);
  /// The mark by which this tape knows a tensor; 0 if its gradient is not needed.
  uint64_t mark_of(const Tensor& tensor) const;

  /// Notes an operation, by its gradient rule, and marks its outputs.
  void record(const Operation& operation, const Tensors& inputs, Tensors& outputs);
  /// Notes any other call. `pullback` is called exactly once, even if no output has a gradient.
  void record_call(const Tensors& inputs, Tensors& outputs, Pullback pullback);

  /// Adds to the gradient of a mark.
  void add_gradient(uint64_t mark, const Tensor& grad);
  /// Takes the gradients back through all calls, freeing each when it is done.
  void run_backward();
  /// Afterwards, the gradient of a watched tensor; no tensor if none reached it.
  Tensor gradient(uint64_t mark) const;

  /// The tensors that the gradient rules hold.
  const std::vector<std::weak_ptr<const Tensor>>& kept() const { return kept_; }

 private:
  struct Entry {
    std::vector<uint64_t> inputs;
    std::vector<uint64_t> outputs;
    Pullback pullback;
  };

  std::unordered_map<uint64_t, Shape> shapes_;
  std::map<const Storage*, uint64_t> weights_;
  std::vector<Entry> entries_;
  std::unordered_map<uint64_t, Tensor> grads_;
  std::vector<std::weak_ptr<const Tensor>> kept_;
};

}  // namespace tarn
