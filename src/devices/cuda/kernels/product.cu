// A convolution's pass as an implicit GEMM, out[m][n] = sum over k of a(m, k) * b(n, k), with im2col done by the loads:
//
//   PASS               m                 n                 k
//   0 forward          output position   out channel       tap, in channel
//   1 input gradient   input position    in channel        tap, out channel
//   2 weight gradient  out channel       tap, in channel   output position
//
// A block walks along k. Asynchronous copies bring the tiles of the next STAGES - 1 steps into shared memory, in the
// orientation they have in the tensor, while each thread adds to THREAD_M x THREAD_N sums in registers. A small network
// has too few outputs to fill a GPU, so k is also divided among the SLICES of a block and among SPLITS blocks.

constexpr bool kForward = PASS == 0, kInputGrad = PASS == 1, kWeightGrad = PASS == 2;

/// With a stride, an input position meets every stride-th tap. Those with the same taps form a phase, which is
/// a product of its own. An axis may have a stride or a dilation, not both.
template <class A>
struct Phased {
  static constexpr int size = ceil_div(A::input, A::stride), taps = ceil_div(A::kernel, A::stride);
  FUNCTION uint tap(uint phase, uint i) { return (phase + A::before) % A::stride + i * A::stride; }
  FUNCTION uint first_output(uint phase, uint position) { return position + (phase + A::before) / A::stride; }
};
using PZ = Phased<Z>;
using PY = Phased<Y>;
using PX = Phased<X>;

constexpr int kTaps = Z::kernel * Y::kernel * X::kernel;
constexpr int kOutputRows = BATCH * Z::output * Y::output * X::output;
constexpr int kM = kForward ? kOutputRows : kInputGrad ? BATCH * PZ::size * PY::size * PX::size : OUTS;
constexpr int kN = kForward ? OUTS : kInputGrad ? INS : kTaps * INS;
constexpr int kK = kForward ? kTaps * INS : kInputGrad ? PZ::taps * PY::taps * PX::taps * OUTS : kOutputRows;
constexpr int kResults = kInputGrad ? BATCH * Z::input * Y::input * X::input * INS : kM * kN;
constexpr int kSteps = ceil_div(ceil_div(kK, TILE_K), SPLITS);

FUNCTION Place phase() { return place_of<Z::stride, Y::stride, X::stride>(GROUP_Z); }

FUNCTION Element a_at(uint m, uint k) {
  if (kForward) return under_tap<Z, Y, X, INS>(m, k / INS, k % INS);
  if (kWeightGrad) return {k * OUTS + m, true};
  const Place p = phase(), at = place_of<PZ::size, PY::size, PX::size>(m);
  const Place t = place_of<PZ::taps, PY::taps, PX::taps>(k / OUTS);
  Element grad = element_at<Z::output, Y::output, X::output, OUTS>(
      {at.sample, PZ::first_output(p.z, at.z), PY::first_output(p.y, at.y), PX::first_output(p.x, at.x)},
      {0, -t.z * Z::dilation, -t.y * Y::dilation, -t.x * X::dilation}, k % OUTS);
  grad.exists &= PZ::tap(p.z, t.z) < Z::kernel && PY::tap(p.y, t.y) < Y::kernel && PX::tap(p.x, t.x) < X::kernel;
  return grad;
}

FUNCTION Element b_at(uint n, uint k) {
  if (kForward) return {n * kK + k, true};
  if (kWeightGrad) return under_tap<Z, Y, X, INS>(k, n / INS, n % INS);
  const Place p = phase(), t = place_of<PZ::taps, PY::taps, PX::taps>(k / OUTS);
  return element_at<Z::kernel, Y::kernel, X::kernel, INS>(
      {k % OUTS, PZ::tap(p.z, t.z), PY::tap(p.y, t.y), PX::tap(p.x, t.x)}, {}, n);
}

FUNCTION Element out_at(uint m, uint n) {
  if (!kInputGrad) return {m * kN + n, true};
  const Place at = place_of<PZ::size, PY::size, PX::size>(m);
  return element_at<Z::input, Y::input, X::input, INS>(
      {at.sample, at.z * Z::stride, at.y * Y::stride, at.x * X::stride}, phase(), n);
}

/// One operand's tile: `Rows` of its `AllRows`, by TILE_K. Each thread multiplies `Own` of the rows.
template <int AllRows, int Rows, int Own, bool AlongK, int Width, Element At(uint, uint)>
struct Tile {
  static constexpr int threads = Rows / Own;
  static constexpr int lines = AlongK ? Rows : TILE_K, length = AlongK ? TILE_K : Rows;
  /// The padding puts neighbouring rows into different banks.
  static constexpr int pitch = AlongK ? length + 4 : length, size = lines * pitch;

  /// A thread stays with few values of k, whose coordinates it must find anew in each step.
  FUNCTION void fetch(float *tile, const float *tensor, uint first_row, uint first_k) {
    constexpr int lanes = smaller(length / Width, AlongK ? THREADS : 8);
    UNROLL for (int i = 0; i < lines; i += THREADS / lanes) {
      const uint line = i + threadIdx.x / lanes;
      if (lines % (THREADS / lanes) != 0 && line >= lines) break;
      UNROLL for (int j = 0; j < length; j += lanes * Width) {
        const uint along = j + threadIdx.x % lanes * Width;
        const uint row = first_row + (AlongK ? line : along), k = first_k + (AlongK ? along : line);
        Element element = At(row, k);
        element.exists &= (AllRows % Rows == 0 || row < AllRows) && (kK % (TILE_K * SPLITS) == 0 || k < kK);
        start_copy<Width>(tile + line * pitch + along, tensor, element);
      }
    }
  }

  FUNCTION int row_of(int thread, int i) {
    return AlongK ? i * threads + thread : (i / 4 * threads + thread) * 4 + i % 4;
  }

  /// A thread's rows at four values of k.
  FUNCTION void read(float (&values)[Own][4], const float *tile, int thread, int k) {
    UNROLL for (int i = 0; i < Own; ++i) {
      const Floats<4> four = load<4>(tile + (AlongK ? row_of(thread, i) * pitch + k
                                                    : (k + i % 4) * pitch + row_of(thread, i / 4 * 4)));
      UNROLL for (int j = 0; j < 4; ++j) (AlongK ? values[i][j] : values[i / 4 * 4 + j][i % 4]) = four.at[j];
    }
  }
};

using A = Tile<kM, TILE_M, THREAD_M, !kWeightGrad, width_for(kForward ? INS : OUTS), a_at>;
using B = Tile<kN, TILE_N, THREAD_N, kForward, width_for(INS), b_at>;
constexpr int kSlices = THREADS / (A::threads * B::threads);
constexpr int kSumsPitch = TILE_N + 4;

/// Adds the slices' sums in order and writes whole rows.
FUNCTION void write_tile(float *out, const float *sums, const float *bias, uint first_m, uint first_n) {
  constexpr int width = width_for(kN);
  for (uint i = threadIdx.x * width; i < TILE_M * TILE_N; i += THREADS * width) {
    const uint m = first_m + i / TILE_N, n = first_n + i % TILE_N;
    const Element target = out_at(m, n);
    if (m >= kM || n >= kN || !target.exists) continue;
    Floats<width> total = BIAS && GROUP_Y == 0 ? load<width>(bias + n) : Floats<width>{};
    UNROLL for (int slice = 0; slice < kSlices; ++slice) {
      const auto part = load<width>(sums + (slice * TILE_M + i / TILE_N) * kSumsPitch + i % TILE_N);
      UNROLL for (int j = 0; j < width; ++j) total.at[j] += part.at[j];
    }
    store(out + (size_t)GROUP_Y * kResults + target.index, total);
  }
}

KERNEL product(const float *a, const float *b, const float *bias, float *out) {
  extern __shared__ __align__(16) float scratch[];
  const uint first_m = blockIdx.x / ceil_div(kN, TILE_N) * TILE_M, first_n = blockIdx.x % ceil_div(kN, TILE_N) * TILE_N;
  const int thread_n = threadIdx.x % B::threads, thread_m = threadIdx.x / B::threads % A::threads;
  const int slice = threadIdx.x / (A::threads * B::threads);

  const auto stage_of = [&](uint step) { return scratch + step % STAGES * (A::size + B::size); };
  const auto fetch = [&](uint step) {
    if (step < kSteps) {
      const uint first_k = (GROUP_Y * kSteps + step) * TILE_K;
      A::fetch(stage_of(step), a, first_m, first_k);
      B::fetch(stage_of(step) + A::size, b, first_n, first_k);
    }
    commit_copies();
  };

  float sums[THREAD_M][THREAD_N] = {};
  UNROLL for (int step = 0; step < STAGES - 1; ++step) fetch(step);
  _Pragma("unroll 1") for (int step = 0; step < kSteps; ++step) {
    await_copies<STAGES - 2>();
    fetch(step + STAGES - 1);
    UNROLL for (int k = 0; k < TILE_K; k += 4 * kSlices) {
      float from_a[THREAD_M][4], from_b[THREAD_N][4];
      A::read(from_a, stage_of(step), thread_m, k + 4 * slice);
      B::read(from_b, stage_of(step) + A::size, thread_n, k + 4 * slice);
      UNROLL for (int q = 0; q < 4; ++q) {
        UNROLL for (int i = 0; i < THREAD_M; ++i) {
          UNROLL for (int j = 0; j < THREAD_N; ++j) sums[i][j] += from_a[i][q] * from_b[j][q];
        }
      }
    }
  }

  BARRIER;
  UNROLL for (int i = 0; i < THREAD_M; ++i) {
    float *row = scratch + (slice * TILE_M + A::row_of(thread_m, i)) * kSumsPitch;
    UNROLL for (int j = 0; j < THREAD_N; ++j) row[B::row_of(thread_n, j)] = sums[i][j];
  }
  BARRIER;
  write_tile(out, scratch, bias, first_m, first_n);
}
