// Sums formulas down the columns, and writes one row for each part. The generated macros are those of map.cl.

#define START(index, value) DECLARE_SUM(floatv, total##index);
#define ADD(index, value) ADD_ROW(total##index, value);
#define FINISH(index, value)                \
  total##index = GROUP_SUM(total##index);   \
  if (OWNS(GROUP_X)) STORE(total##index, out##index + GROUP_Y * COLUMNS + column);

KERNEL sum(TENSORS SIZES) {
  BIND_TENSORS
  DECLARE_SCRATCH;
  READ_SCALARS
  FOR_TILE(column, GROUP_X) {
    RESULTS(START)
    UNROLL_BY_4 FOR_PART(row) {
      const int at = row * COLUMNS + column;
      FORMULAS(floatv, LOAD)
      RESULTS(ADD)
    }
    RESULTS(FINISH)
  }
}
