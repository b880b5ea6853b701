// The product for CPUs. A thread keeps TILE_ROWS by VECTORS vectors of C in registers through all the steps of its
// part. Each step loads VECTORS vectors of B, whose columns are adjacent, and broadcasts one element of A for each
// row. A comes with its padding, so the loops hold no test, and all rows move through it by the same offsets.
//
// Neighbouring threads take neighbouring rows of the same PANEL of columns, which keeps that part of B in cache. The
// last panel takes the remaining columns too, and its last vectors overlap.

KERNEL product(PRODUCT_TENSORS SIZES) {
  const int first_row = GROUP_X % ROW_TILES * TILE_ROWS;
  const int panel = GROUP_X / ROW_TILES % PANELS;
  BIND_PRODUCT(GROUP_X / ROW_TILES / PANELS);

  GLOBAL const float *a_rows[TILE_ROWS];
  UNROLL for (int r = 0; r < TILE_ROWS; ++r) a_rows[r] = a + A_START + OFFSET(R, min(first_row + r, ROWS - 1), A);

  const int last_column = panel == PANELS - 1 ? COLUMNS : (panel + 1) * PANEL;
  for (int column = panel * PANEL; column < last_column; column += VECTORS * LANES) {
    int columns[VECTORS];
    floatv totals[TILE_ROWS][VECTORS], carried[TILE_ROWS][VECTORS];
    int steps = 0;
    UNROLL for (int v = 0; v < VECTORS; ++v) {
      columns[v] = min(column + v * LANES, COLUMNS - LANES);
      floatv start = ZEROS;
      if (HAS_BIAS && GROUP_Y == 0) start = LOAD(bias + columns[v]);
      UNROLL for (int r = 0; r < TILE_ROWS; ++r) totals[r][v] = start, carried[r][v] = ZEROS;
    }

    const int outer_end = min((GROUP_Y + 1) * CHUNK, STEPS);
    for (wide s0 = GROUP_Y * CHUNK; s0 < outer_end; ++s0)
      for (wide s1 = 0; s1 < S1_SIZE; ++s1)
        for (wide s2 = 0; s2 < S2_SIZE; ++s2)
          for (wide s3 = 0; s3 < S3_SIZE; ++s3)
            for (wide s4 = 0; s4 < S4_SIZE; ++s4) {
              const wide a_step = s0 * S0_A + s1 * S1_A + s2 * S2_A + s3 * S3_A + s4 * S4_A;
              const wide b_step = s0 * S0_OTHER + s1 * S1_OTHER + s2 * S2_OTHER + s3 * S3_OTHER + s4 * S4_OTHER;
              floatv right[VECTORS];
              UNROLL for (int v = 0; v < VECTORS; ++v) right[v] = LOAD(b + columns[v] + b_step);
              UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
                const floatv left = (floatv)(a_rows[r][a_step]);
                UNROLL for (int v = 0; v < VECTORS; ++v) totals[r][v] += left * right[v];
              }
#if CARRY_STEPS
              if (++steps % CARRY_STEPS == 0) CARRY(TILE_ROWS, VECTORS, totals, carried)
#endif
            }
    if (CARRY_STEPS) CARRY(TILE_ROWS, VECTORS, carried, totals)

    UNROLL for (int r = 0; r < TILE_ROWS; ++r) {
      if (first_row + r >= ROWS) continue;
      GLOBAL float *c_row = c + OFFSET(R, first_row + r, OTHER);
      UNROLL for (int v = 0; v < VECTORS; ++v) {
#if C_ALONG_COLUMNS
        STORE(totals[r][v], c_row + columns[v]);
#else
        scatter(totals[r][v], c_row + columns[v] * C_COLUMN, C_COLUMN);
#endif
      }
    }
  }
}
