// Follows a library's product or convolution, with one thread for each element.

KERNEL add_bias(const float *bias, float *y, int channels, int count) {
  const uint i = blockIdx.x * THREADS + threadIdx.x;
  if (i < count) y[i] += bias[i % channels];
}
