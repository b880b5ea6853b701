// Between Tarn's variance and the inverse deviation that cuDNN's batch norm keeps, with one thread for each channel.

KERNEL convert_variance(const float *from, float *to, float eps, int count) {
  const uint i = blockIdx.x * THREADS + threadIdx.x;
  if (i >= count) return;
  const float result = TO_VARIANCE ? 1 / (from[i] * from[i]) - eps : 1 / sqrt(from[i] + eps);
  to[i] = result < 0 ? 0 : result;
}
