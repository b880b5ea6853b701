// Kernels that only move elements. All write in memory order.

#ifdef KERNEL_copy_columns
KERNEL copy_columns(IN(float, source), OUT(float, target) SIZES) {
  BIND(source); BIND(target);
  FOR_ROWS(row) {
    FOR_COLUMNS(column) STORE(LOAD(source + row * SOURCE_PITCH + column), target + row * TARGET_PITCH + column);
  }
}
#endif

#ifdef KERNEL_transpose
// Each matrix of the result is HEIGHT by COLUMNS. A thread on a CPU fills a band of its rows at once, and so uses the
// whole of each cache line that it reads. On a GPU the neighbouring threads use the rest.
KERNEL transpose(IN(float, x), OUT(float, y) SIZES) {
  BIND(x); BIND(y);
  const int bands = (HEIGHT + BAND - 1) / BAND;
  FOR_ROWS(band) {
    const int matrix = band / bands * HEIGHT * COLUMNS;
    const int first = band % bands * BAND;
    const int count = min(BAND, HEIGHT - first);
    FOR_COLUMNS(column) {
      GLOBAL const float *source = x + matrix + column * HEIGHT + first;
      GLOBAL float *target = y + matrix + first * COLUMNS + column;
      if (count == BAND) {
        UNROLL for (int i = 0; i < BAND; ++i) target[i * COLUMNS] = source[i];
      } else {
        for (int i = 0; i < count; ++i) target[i * COLUMNS] = source[i];
      }
    }
  }
}
#endif
