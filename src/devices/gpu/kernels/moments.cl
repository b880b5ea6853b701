// The mean and the biased variance of each column of each part. The second pass finds the part in cache, and sums
// squared distances from the mean, which stays accurate far from zero.
//
// With MERGE, each row holds the moments of SAMPLES values, the last row those of LAST_SAMPLES, and there is one part.

#if MERGE
#define WEIGHT(row) ((float)((row) == ROWS - 1 ? LAST_SAMPLES : SAMPLES))
#define TOTAL_WEIGHT ((float)((ROWS - 1) * SAMPLES + LAST_SAMPLES))
#define OWN_VARIANCE(at) LOAD(variances + (at))
#else
#define WEIGHT(row) 1.0f
#define TOTAL_WEIGHT ((float)PART_ROWS)
#define OWN_VARIANCE(at) ZEROS
#endif

KERNEL moments(IN(float, x), IN(float, variances), OUT(float, mean), OUT(float, variance) SIZES) {
  BIND(x); BIND(variances); BIND(mean); BIND(variance);
  DECLARE_SCRATCH;
  FOR_TILE(column, GROUP_X) {
    const floatv pivot = LOAD(x + PART_BEGIN * COLUMNS + column);
    DECLARE_SUM(floatv, total);
    UNROLL_BY_4 FOR_PART(row) ADD_ROW(total, WEIGHT(row) * (LOAD(x + row * COLUMNS + column) - pivot));
    const floatv center = pivot + GROUP_SUM(total) / TOTAL_WEIGHT;

    DECLARE_SUM(floatv, squares);
    UNROLL_BY_4 FOR_PART(row) {
      const floatv distance = LOAD(x + row * COLUMNS + column) - center;
      ADD_ROW(squares, WEIGHT(row) * (distance * distance + OWN_VARIANCE(row * COLUMNS + column)));
    }
    squares = GROUP_SUM(squares);
    if (OWNS(GROUP_X)) {
      STORE(center, mean + GROUP_Y * COLUMNS + column);
      STORE(squares / TOTAL_WEIGHT, variance + GROUP_Y * COLUMNS + column);
    }
  }
}
