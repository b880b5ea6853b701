#pragma once

#include "graph/recorder.hpp"
#include "tarn/error.hpp"
#include "tarn/layer.hpp"
#include "tensor/scoped_value.hpp"

namespace tarn {

/// A call of a layer that is under way on this thread.
class LayerCall {
 public:
  /// Stands between all callers and their layers.
  using Listener = std::function<Tensors(Layer& layer, const Tensors& inputs, const std::function<Tensors()>& run)>;

  /// Throws if the layer runs inside one that does not hold it.
  LayerCall(Layer& layer, std::optional<Mode> asked);
  LayerCall(const LayerCall&) = delete;
  LayerCall& operator=(const LayerCall&) = delete;
  ~LayerCall();

  static bool is_under_way();
  bool is_outermost() const { return outer_ == nullptr; }
  std::optional<Mode> mode() const { return mode_; }

  /// While this is set, the layers inside need not be held yet.
  bool is_building = false;
  /// If set, it gets this thread's calls.
  static thread_local const Listener* listener;
  /// If set, it is the one model that trains without having been told to.
  static thread_local const Layer* trained_model;
  /// If set, all calls are in inference, whatever the layers' modes.
  static thread_local bool is_testing;

 private:
  void check_is_held() const;
  bool trains_by_default() const;

  Layer& layer_;
  LayerCall* outer_;
  bool must_infer_;
  std::optional<Mode> mode_;
};

/// As `backward` for a model, but throws if a gradient reaches weights outside it.
Tensor backward_within(Layer& model, const Objective& objective);

/// Throws if there is none.
Mode decided(std::optional<Mode> mode);

/// An error that already names its layer.
class LayerError : public Error {
 public:
  using Error::Error;
};

/// Runs `action`, whose errors and recorded operations then name the layer.
auto in_name_of(const Layer& layer, const auto& action) {
  const SourceScope scope(layer.name());
  try {
    return action();
  } catch (const LayerError&) {
    throw;
  } catch (const Error& error) {
    throw LayerError(layer.title() + ": " + error.what());
  }
}

/// What a Probe has seen.
struct ProbeState {
  Tensor output;
  Tensor grad;
  /// That of the call which gave the output.
  std::weak_ptr<Tape> tape;
};

}  // namespace tarn
