// Follows cuDNN's max pooling, with one thread for each output. cuDNN promises neither the value nor the index of a
// window that holds a NaN or nothing above the lowest float, so those windows are found and rewritten.

KERNEL repair_max(const float *x, float *y, void *mask, int count) {
  const uint i = blockIdx.x * THREADS + threadIdx.x;
  if (i >= count) return;
  float best = 0;
  int winner = -1;
  for (int tap = 0; tap < Z::kernel * Y::kernel * X::kernel && best == best; ++tap) {
    const Element input = under_tap<Z, Y, X, CHANNELS>(i / CHANNELS, tap, i % CHANNELS);
    if (!input.exists || (winner >= 0 && x[input.index] <= best)) continue;
    best = x[input.index];
    winner = tap;
  }
  if (best > -0x1.fffffep127f) return;
  y[i] = best;
  if (MASK_BYTES == 1) ((uchar *)mask)[i] = winner;
  if (MASK_BYTES == 4) ((int *)mask)[i] = winner;
}
