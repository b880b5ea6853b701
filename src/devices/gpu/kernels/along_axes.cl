// Kernels that see a tensor as [outer][LENGTH][COLUMNS], and combine entries along its length.

#ifdef KERNEL_reduce
// A row is one of the PARTS of a line, each of up to TERMS entries.
KERNEL reduce(IN(float, x), OUT(float, y) SIZES) {
  BIND(x); BIND(y);
  FOR_ROWS(row) {
    const int first = row % PARTS * TERMS;
    const int count = min(TERMS, LENGTH - first);
    GLOBAL const float *terms = x + (row / PARTS * LENGTH + first) * COLUMNS;
    FOR_COLUMNS(column) {
      floatv result = LOAD(terms + column);
      for (int i = 1; i < count; ++i) {
        const floatv value = LOAD(terms + i * COLUMNS + column);
        if (IS_MAX) result = (value > result) | (value != value) ? value : result;
        if (!IS_MAX) result += value;
      }
      STORE(result, y + row * COLUMNS + column);
    }
  }
}
#endif

#ifdef KERNEL_resample
// A row is one of the NEW_LENGTH entries of a new line.
KERNEL resample(IN(float, x), IN(int, starts), IN(int, sources), IN(float, weights), OUT(float, y), float fill SIZES) {
  BIND(x); BIND(starts); BIND(sources); BIND(weights); BIND(y);
  FOR_ROWS(row) {
    const int first = starts[row % NEW_LENGTH], end = starts[row % NEW_LENGTH + 1];
    GLOBAL const float *line = x + row / NEW_LENGTH * LENGTH * COLUMNS;
    FOR_COLUMNS(column) {
      DECLARE_SUM(floatv, total);
      for (int term = first; term < end; ++term) {
        ADD_TO(floatv, total, LOAD(line + sources[term] * COLUMNS + column) * weights[term], end - first > LONG_SUM);
      }
      if (first == end) total = (floatv)(fill);
      STORE(total, y + row * COLUMNS + column);
    }
  }
}
#endif
