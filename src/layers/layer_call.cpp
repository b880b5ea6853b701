#include "layers/layer_call.hpp"

#include <algorithm>

#include "tensor/fail.hpp"

namespace tarn {
namespace {

thread_local LayerCall* innermost_call = nullptr;

}  // namespace

thread_local const LayerCall::Listener* LayerCall::listener = nullptr;
thread_local const Layer* LayerCall::trained_model = nullptr;
thread_local bool LayerCall::is_testing = false;

// A layer follows its caller, unless its mode has been set apart from the caller's.
LayerCall::LayerCall(Layer& layer, std::optional<Mode> asked)
    : layer_(layer),
      outer_(innermost_call),
      must_infer_(is_testing || asked == Mode::Inference || (outer_ != nullptr && outer_->must_infer_)),
      mode_(layer.mode()) {
  if (must_infer_) {
    mode_ = Mode::Inference;
  } else if (outer_ != nullptr) {
    if (!mode_ || mode_ == outer_->layer_.mode()) mode_ = outer_->mode_;
  } else if (asked || (!mode_ && trains_by_default())) {
    mode_ = Mode::Training;
  }
  if (outer_ != nullptr && &outer_->layer_ != &layer) {
    if (!outer_->is_building) check_is_held();
    if (!layer.built_ && layer.parent_.expired()) {
      layer.parent_ = outer_->layer_.self_;
      layer.position_ = ~outer_->layer_.guests_++;
    }
  }
  innermost_call = this;
}

LayerCall::~LayerCall() { innermost_call = outer_; }

bool LayerCall::is_under_way() { return innermost_call != nullptr; }

bool LayerCall::trains_by_default() const {
  if (Tape::active() == nullptr || !Tape::active()->trains_weights()) return false;
  const auto holds = [](const Layer& outer, const Layer& inner) {
    return std::ranges::count(outer.descendants(), &inner) > 0;
  };
  return trained_model == nullptr || trained_model == &layer_ || holds(*trained_model, layer_) ||
         holds(layer_, *trained_model);
}

void LayerCall::check_is_held() const {
  const auto& own = outer_->layer_.children_;
  if (std::ranges::find(own, &layer_, &std::shared_ptr<Layer>::get) != own.end()) return;
  for (const LayerCall* call = outer_; call != nullptr; call = call->outer_) {
    for (std::shared_ptr<Layer> around = call->layer_.self_; around != nullptr; around = around->parent_.lock()) {
      if (std::ranges::count(around->descendants(), &layer_) > 0) return;
    }
  }
  fail(
      "runs inside {}, which does not hold it, so it would be neither trained nor saved. Make it with "
      "add<TYPE>(\"name\", ...), or pass it to add(\"name\", layer).",
      outer_->layer_.title());
}

Mode decided(std::optional<Mode> mode) {
  if (!mode) fail("works otherwise in training than in inference. Call train() or eval() on the model first.");
  return *mode;
}

}  // namespace tarn
