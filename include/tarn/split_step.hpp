#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tarn/network.hpp"
#include "tarn/step.hpp"

namespace tarn {

/// A network's forward and backward pass for another library's autograd. The two are planned as one step, and run
/// apart, on the caller's memory. It needs the cpu device.
class SplitStep {
 public:
  /// One of the caller's float32 tensors. Its gradient has the same layout.
  struct Operand {
    /// That of a parameter or an output.
    std::string name;
    /// For each axis, in elements. Together they must leave no gaps.
    std::vector<int64_t> strides;
    bool has_grad = false;
    /// Whether a parameter may change, or be gone, before the backward pass.
    bool is_fleeting = false;
  };

  /// The caller's `parameters` take the place of the network's. Those include its inputs, as `tensor` layers, and it is
  /// built for an unused input of `[1, 1]`. It runs in training mode, and is not needed afterwards.
  SplitStep(Network& network, const std::vector<Operand>& parameters, const std::vector<Operand>& outputs);
  ~SplitStep();

  /// What a forward pass leaves for its backward pass, and the room that both work in.
  size_t arena_bytes() const;
  static constexpr size_t kArenaAlignment = 64;

  /// `memory` has the parameters and then the outputs. With an arena each, any number of passes may be under way.
  void forward(std::span<void* const> memory, void* arena, const ThreadTeam& team = {}) const;
  /// `memory` has the parameters, the outputs' gradients, and room for the parameters' gradients, of those that have
  /// one. It spends the arena.
  void backward(std::span<void* const> memory, void* arena, const ThreadTeam& team = {}) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tarn
