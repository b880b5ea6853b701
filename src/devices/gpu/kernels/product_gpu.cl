// The product for GPUs. A group computes TILE_ROWS by TILE_COLUMNS of C, and each thread THREAD_ROWS by 4 of that in
// registers. The steps go through local memory DEPTH at a time, stored step first so that a thread reads its operands
// as vectors. The next slab is fetched into registers while this one is multiplied, which hides the wait for memory.
//
// Threads fetch along whichever way an operand is contiguous. Elements of A outside its extent read as zero.

#define DEPTH 16
#define ACROSS (TILE_COLUMNS / 4)
#define A_LOADS (TILE_ROWS * DEPTH / THREADS)
#define B_LOADS (TILE_COLUMNS * DEPTH / THREADS)

// Load `i` of a thread, within the slab. THREADS is a multiple of DEPTH and of both sides of the tile.
#if A_ALONG_STEPS
#define A_ROW(i) (THREAD / DEPTH + (i) * (THREADS / DEPTH))
#define A_STEP(i) (THREAD % DEPTH)
#else
#define A_ROW(i) (THREAD % TILE_ROWS)
#define A_STEP(i) (THREAD / TILE_ROWS + (i) * (THREADS / TILE_ROWS))
#endif
#if B_ALONG_STEPS
#define B_PLACE(i) (THREAD / DEPTH + (i) * (THREADS / DEPTH))
#define B_STEP(i) (THREAD % DEPTH)
#else
#define B_PLACE(i) (THREAD % TILE_COLUMNS)
#define B_STEP(i) (THREAD / TILE_COLUMNS + (i) * (THREADS / TILE_COLUMNS))
#endif

#define POSITION(D, row, step) (DIGIT_##D(R, row) * R##D##_POSITION + DIGIT_##D(S, step) * S##D##_POSITION + ORIGIN_##D)
#define WITHIN(D, row, step) (!CLIPPED_##D || (uint)POSITION(D, row, step) < (uint)EXTENT_##D)

KERNEL product(PRODUCT_TENSORS SIZES) {
  // The odd four floats spread the stores of neighbouring steps over the banks.
  SHARED float a_slab[DEPTH][TILE_ROWS + 4];
  SHARED float b_slab[DEPTH][TILE_COLUMNS + 4];
  const int first_row = GROUP_X % ROW_TILES * TILE_ROWS;
  const int first_column = GROUP_X / ROW_TILES % PANELS * TILE_COLUMNS;
  BIND_PRODUCT(GROUP_X / ROW_TILES / PANELS);
  const int begin = GROUP_Y * CHUNK;
  const int end = begin + min(CHUNK, STEPS - begin);
  const int own_row = THREAD / ACROSS * THREAD_ROWS;
  const int own_column = THREAD % ACROSS;

  float totals[THREAD_ROWS][4], carried[THREAD_ROWS][4];
  UNROLL for (int r = 0; r < THREAD_ROWS; ++r) {
    UNROLL for (int j = 0; j < 4; ++j) totals[r][j] = carried[r][j] = 0.0f;
  }

  // Each round fetches the slab at `next`, and multiplies the one before it.
  for (int next = begin; next < end + DEPTH; next += DEPTH) {
    float a_next[A_LOADS];
    float b_next[B_LOADS];
    UNROLL for (int i = 0; i < A_LOADS; ++i) {
      const int row = min(first_row + A_ROW(i), ROWS - 1);
      const int step = next + A_STEP(i);
      const int inside = (step < end) & WITHIN(1, row, step) & WITHIN(2, row, step) & WITHIN(3, row, step);
      const int at = A_START + OFFSET(R, row, A) + OFFSET(S, step, A);
      a_next[i] = inside ? a[at] : 0.0f;
    }
    UNROLL for (int i = 0; i < B_LOADS; ++i) {
      const int step = next + B_STEP(i);
      const int at = OFFSET(S, step, OTHER) + min(first_column + B_PLACE(i), COLUMNS - 1) * B_COLUMN;
      b_next[i] = step < end ? b[at] : 0.0f;
    }
    if (next > begin) {
      UNROLL_BY_4 for (int s = 0; s < DEPTH; ++s) {
        UNROLL for (int r = 0; r < THREAD_ROWS; ++r) {
          UNROLL for (int j = 0; j < 4; ++j) totals[r][j] += a_slab[s][own_row + r] * b_slab[s][own_column * 4 + j];
        }
      }
    }
#if CARRY_STEPS
    if (next % CARRY_STEPS == 0) CARRY(THREAD_ROWS, 4, totals, carried)
#endif
    BARRIER;
    UNROLL for (int i = 0; i < A_LOADS; ++i) a_slab[A_STEP(i)][A_ROW(i)] = a_next[i];
    // A thread's columns are ACROSS apart in C, so that neighbours store to neighbouring addresses.
    UNROLL for (int i = 0; i < B_LOADS; ++i) {
      b_slab[B_STEP(i)][B_PLACE(i) % ACROSS * 4 + B_PLACE(i) / ACROSS] = b_next[i];
    }
    BARRIER;
  }
  if (CARRY_STEPS) CARRY(THREAD_ROWS, 4, carried, totals)

  UNROLL for (int j = 0; j < 4; ++j) {
    const int column = first_column + own_column + j * ACROSS;
    const float start = HAS_BIAS && GROUP_Y == 0 && column < COLUMNS ? bias[column] : 0.0f;
    UNROLL for (int r = 0; r < THREAD_ROWS; ++r) {
      const int row = first_row + own_row + r;
      const int at = OFFSET(R, row, OTHER) + column * C_COLUMN;
      if (row < ROWS && column < COLUMNS) c[at] = totals[r][j] + start;
    }
  }
}
