// Element-wise formulas, in one pass over memory. formulas.cpp generates TENSORS, BIND_TENSORS, READ_SCALARS, FORMULAS
// and RESULTS. An output may be an input, so a row ends in scalars and not in an overlapping vector.

#define WRITE_VECTOR(index, value) STORE(value, out##index + at);
#define WRITE_ONE(index, value) out##index[at] = value;

KERNEL map(TENSORS SIZES) {
  BIND_TENSORS
  FOR_ROWS(row) {
    READ_SCALARS
#if THREADS == 1
    const int length = min(COLUMNS, COUNT - row * COLUMNS);
    const int whole = length / LANES * LANES;
    for (int column = 0; column < whole; column += LANES) {
      const wide at = (wide)row * COLUMNS + column;
      FORMULAS(floatv, LOAD)
      RESULTS(WRITE_VECTOR)
    }
    for (int column = whole; column < length; ++column) {
#else
    FOR_COLUMNS(column) {
#endif
      const int at = row * COLUMNS + column;
      FORMULAS(float, LOAD_ONE)
      RESULTS(WRITE_ONE)
    }
  }
}
