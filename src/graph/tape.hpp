#pragma once

#include <functional>

#include "graph/operation.hpp"
#include "tarn/autograd.hpp"
#include "tarn/parameter.hpp"
#include "tensor/scoped_value.hpp"

namespace tarn {

/// Takes the gradients of a call's outputs, and gives those of its inputs. Any of either may be no tensor.
using Pullback = std::function<Tensors(const Tensors& grads)>;

/// The calls of a forward pass that lead from watched tensors to its results, each with only what its gradient needs.
/// It knows a tensor by the mark on its handle, and so does not keep it alive.
///
/// A layer's frame holds a section of the tape. All sections share their marks and gradients, so a tensor may pass
/// between them in any way, and not only as an argument or a result.
class Tape {
 public:
  /// The mark of a handle through which no gradient passes.
  static constexpr uint64_t kDetached = 1;
  /// That of one which depends on weights, by a way that no tape has. So does any other tape's mark.
  static constexpr uint64_t kUntracked = 2;
  /// That of a gradient that was taken inside an objective.
  static constexpr uint64_t kGradient = 3;

  /// Which of the learned weights get their gradients.
  using Learns = std::function<bool(const Parameter&)>;
  static bool every_weight(const Parameter& /*weight*/) { return true; }

  /// While it lives, the operations of this thread go on `tape`, or on none.
  struct Scope : ScopedValue<Tape*> {
    explicit Scope(Tape* tape);
  };

  static Tape* active();
  /// The tape whose backward pass is under way on this thread.
  static Tape* running();

  /// Without `learns`, no weight gets a gradient.
  explicit Tape(Learns learns = {});
  std::shared_ptr<Tape> new_section() const;
  bool trains_weights() const;

  /// A new handle to `input`, whose gradient can be asked for.
  Tensor watch(const Tensor& input);
  /// Watches every handle to a tensor, and returns its mark.
  uint64_t watch_leaf(const Tensor& leaf);
  /// The mark by which this tape knows a tensor; 0 if its gradient is not needed. If the tape cannot follow the
  /// tensor back, adding a gradient to the mark throws.
  uint64_t mark_of(const Tensor& tensor);

  /// Notes a call on the active tape and marks its outputs, or without a tape, marks those that depend on weights.
  /// `rule` learns which inputs need a gradient, and is not called if none does.
  static void note(const Tensors& inputs, Tensors& outputs,
                   const std::function<Pullback(Tape& tape, std::vector<bool> wanted)>& rule);
  /// Notes an assignment, through which no gradient passes.
  static void note_write(const Tensors& inputs, const Tensors& targets);
  /// Notes a call whose `pullback` runs exactly once, even if no output has a gradient.
  void record_call(const Tensors& inputs, Tensors& outputs, Pullback pullback);

  /// Calls `pass`, which takes gradients back. Unless it is part of a larger pass, the weights then get theirs.
  void differentiate(const std::function<void()>& pass);
  /// Tapes an objective, differentiates it, and returns its value. `collect` takes the gradients of watched tensors.
  Tensor differentiate(const Objective& objective, const std::function<void()>& collect);
  /// Whether this is the 1 from which the running pass started.
  static bool is_unit(const Tensor& grad);

  /// Adds to the gradient of a mark.
  void add_gradient(uint64_t mark, const Tensor& grad);
  /// Takes the gradients back through this section's calls, freeing each when it is done.
  void run_backward();
  /// Removes a mark's gradient and returns it; no tensor if none reached it.
  Tensor take_gradient(uint64_t mark);

  /// The tensors that the gradient rules hold.
  std::vector<std::weak_ptr<const Tensor>>& saved() { return saved_; }

 private:
  struct Shared;
  struct Entry {
    std::vector<uint64_t> inputs;
    std::vector<uint64_t> outputs;
    Pullback pullback;
  };

  uint64_t dead_end(const char* reason);

  std::shared_ptr<Shared> shared_;
  std::vector<Entry> entries_;
  std::vector<std::weak_ptr<const Tensor>> saved_;
};

/// The result of a backward pass as its caller gets it: a constant, which an objective around it may not use.
Tensor off_tape(const Tensor& result);

/// A scalar that was computed from `detach(x)`, with `slopes` as its gradient with respect to `x`.
Tensor with_gradient(const Tensor& scalar, const Tensor& x, const Tensor& slopes);

}  // namespace tarn
