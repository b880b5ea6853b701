// Kernels that only move elements. All write in memory order.

#ifdef KERNEL_copy_columns
KERNEL copy_columns(IN(float, source), OUT(float, target) SIZES) {
  BIND(source); BIND(target);
  FOR_ROWS(row) {
    FOR_COLUMNS(column) STORE(LOAD(source + row * SOURCE_PITCH + column), target + row * TARGET_PITCH + column);
  }
}
#endif

#ifdef KERNEL_rearrange
// A row is the walk's innermost loop. movement.cpp generates START_OF from the outer ones. The bits are only moved.
KERNEL rearrange(IN(float, x), OUT(float, y) SIZES) {
  BIND(x); BIND(y);
  FOR_ROWS(row) {
    const int start = START_OF(row);
    FOR_COLUMNS(column) y[row * COLUMNS + column] = x[start + column * STEP];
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

#ifdef KERNEL_augment
// A sample's change is ten numbers: for z, y and x the shift, the hole's first pixel and its end; then the flip.
KERNEL augment(IN(float, x), IN(int, changes), IN(float, fill), OUT(float, y) SIZES) {
  BIND(x); BIND(changes); BIND(fill); BIND(y);
  const int pixels = DEPTH * HEIGHT * WIDTH;
  FOR_ROWS(row) {
    GLOBAL const int *change = changes + row / pixels * 10;
    const int pixel[3] = {row / (HEIGHT * WIDTH) % DEPTH, row / WIDTH % HEIGHT, row % WIDTH};
    const int size[3] = {DEPTH, HEIGHT, WIDTH};
    int source = 0, outside = 0, in_hole = 1;
    UNROLL for (int axis = 0; axis < 3; ++axis) {
      const int from = pixel[axis] - change[axis];
      outside |= from < 0 || from >= size[axis];
      in_hole &= pixel[axis] >= change[3 + axis] && pixel[axis] < change[6 + axis];
      source = source * size[axis] + (axis == 2 && change[9] ? WIDTH - 1 - from : from);
    }
    FOR_COLUMNS(channel) {
      y[row * COLUMNS + channel] =
          outside || in_hole ? fill[channel] : x[(row / pixels * COLUMNS + channel) * pixels + source];
    }
  }
}
#endif
