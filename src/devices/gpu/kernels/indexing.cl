// Lookups and casts. A row of the table has COLUMNS values.

#ifdef KERNEL_lookup
KERNEL lookup(IN(float, table), IN(float, indices), OUT(float, y) SIZES) {
  BIND(table); BIND(indices); BIND(y);
  FOR_ROWS(row) {
    const float index = indices[row];
    const int found = index >= 0.0f && index < (float)LENGTH && floor(index) == index;
    FOR_COLUMNS(column) {
      floatv value = (floatv)(NOT_A_NUMBER);
      if (found) value = LOAD(table + (int)index * COLUMNS + column);
      STORE(value, y + row * COLUMNS + column);
    }
  }
}
#endif

#ifdef KERNEL_lookup_grad
// Each row of the table searches all indices, so that its terms add up in one order, without atomics.
KERNEL lookup_grad(IN(float, grad), IN(float, indices), OUT(float, y) SIZES) {
  BIND(grad); BIND(indices); BIND(y);
  FOR_ROWS(row) {
    FOR_COLUMNS(column) {
      floatv total = ZEROS;
      for (int i = 0; i < LENGTH; ++i) {
        if (indices[i] == (float)row) total += LOAD(grad + i * COLUMNS + column);
      }
      STORE(total, y + row * COLUMNS + column);
    }
  }
}
#endif

#ifdef KERNEL_to_float
KERNEL to_float(IN(int, x), OUT(float, y) SIZES) {
  BIND(x); BIND(y);
  FOR_ROWS(row) FOR_COLUMNS(column) y[row * COLUMNS + column] = (float)x[row * COLUMNS + column];
}
#endif

#ifdef KERNEL_to_int
KERNEL to_int(IN(float, x), OUT(int, y) SIZES) {
  BIND(x); BIND(y);
  FOR_ROWS(row) FOR_COLUMNS(column) {
    const float value = x[row * COLUMNS + column];
    y[row * COLUMNS + column] = fabs(value) < 2147483648.0f ? (int)value : -2147483647 - 1;
  }
}
#endif
