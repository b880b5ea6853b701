// Adds PARTS arrays of COUNT floats in a fixed order. A block takes COLUMNS neighbouring elements, and its threads
// divide the parts among them, so that even a small result has many loads in flight.

KERNEL add_parts(const float *parts, float *out) {
  constexpr int lanes = THREADS / COLUMNS;
  SHARED float sums[THREADS];
  const uint i = blockIdx.x * COLUMNS + threadIdx.x % COLUMNS;
  float sum = 0;
  _Pragma("unroll 16") for (int first = 0; first < PARTS; first += lanes) {
    const size_t part = first + threadIdx.x / COLUMNS;
    if (i < COUNT && part < PARTS) sum += parts[part * COUNT + i];
  }
  sums[THREAD] = sum;
  BARRIER;
  if (THREAD >= COLUMNS || i >= COUNT) return;
  UNROLL for (int lane = 1; lane < lanes; ++lane) sum += sums[lane * COLUMNS + THREAD];
  out[i] = sum;
}
