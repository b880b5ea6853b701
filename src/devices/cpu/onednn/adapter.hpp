#pragma once

#include <oneapi/dnnl/dnnl.hpp>

/// All that differs between oneDNN 2.6 and 3.x.
namespace tarn::cpu::onednn {

const dnnl::engine& engine();
/// Asks for a scratchpad from the caller, without which a primitive cannot run on several threads at once.
dnnl::primitive_attr attributes();

#if DNNL_VERSION_MAJOR >= 3

using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;

template <class Op, class... Args>
typename Op::primitive_desc describe_forward(const Args&... args) {
  return {engine(), args..., attributes()};
}

template <class Op, class Forward, class... Args>
typename Op::primitive_desc describe_backward(const Forward& forward, const Args&... args) {
  return {engine(), args..., forward, attributes()};
}

inline auto describe_norm(dnnl::prop_kind kind, const dnnl::memory::desc& x, float eps,
                          dnnl::normalization_flags flags) {
  return describe_forward<dnnl::batch_normalization_forward>(kind, x, x, eps, flags);
}

inline auto describe_norm_grad(const dnnl::memory::desc& x, float eps, dnnl::normalization_flags flags) {
  return describe_backward<dnnl::batch_normalization_backward>(
      describe_norm(dnnl::prop_kind::forward_training, x, eps, flags), dnnl::prop_kind::backward, x, x, x, eps, flags);
}

#else

using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;

template <class Op, class... Args>
typename Op::primitive_desc describe_forward(const Args&... args) {
  return {typename Op::desc(args...), attributes(), engine()};
}

template <class Op, class Forward, class... Args>
typename Op::primitive_desc describe_backward(const Forward& forward, const Args&... args) {
  return {typename Op::desc(args...), attributes(), engine(), forward};
}

inline auto describe_norm(dnnl::prop_kind kind, const dnnl::memory::desc& x, float eps,
                          dnnl::normalization_flags flags) {
  return describe_forward<dnnl::batch_normalization_forward>(kind, x, eps, flags);
}

inline auto describe_norm_grad(const dnnl::memory::desc& x, float eps, dnnl::normalization_flags flags) {
  return describe_backward<dnnl::batch_normalization_backward>(
      describe_norm(dnnl::prop_kind::forward_training, x, eps, flags), dnnl::prop_kind::backward, x, x, eps, flags);
}

#endif

}  // namespace tarn::cpu::onednn
