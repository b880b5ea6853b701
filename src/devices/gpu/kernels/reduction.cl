// What sums down the columns of a matrix of ROWS by COLUMNS share. Group y takes part y, which is CHUNK rows.
// Every sum has a fixed order.

#define PART_BEGIN (GROUP_Y * CHUNK)
#define PART_ROWS min(CHUNK, ROWS - PART_BEGIN)
#define ADD_ROW(name, term) ADD_TO(floatv, name, term, CHUNK > LONG_SUM * (THREADS / SPAN))
#define FOR_PART(row) for (int row = PART_BEGIN + THREAD / SPAN; row < PART_BEGIN + PART_ROWS; row += THREADS / SPAN)

#if THREADS == 1
// One thread walks down its part once for each vector of columns, with the totals in registers. The part fits in the
// first-level cache.
#define DECLARE_SCRATCH
#define FOR_TILE(column, tile) FOR_COLUMNS(column)
#define GROUP_SUM(value) (value)
#define GROUP_MAX(value) (value)
#define OWNS(tile) 1
#else
// A group is SPAN columns wide, and its threads take turns along the rows. Those past the last column repeat it, so
// that all reach the barriers.
#define DECLARE_SCRATCH SHARED float scratch[THREADS]
#define FOR_TILE(column, tile) const int column = min((tile) * SPAN + THREAD % SPAN, COLUMNS - 1);
#define GROUP_SUM(value) combine(value, scratch, SPAN, 0)
#define GROUP_MAX(value) combine(value, scratch, SPAN, 1)
#define OWNS(tile) (THREAD < SPAN && (tile) * SPAN + THREAD < COLUMNS)

// Gives each thread the sum, or the maximum, over the threads of its column.
FUNCTION float combine(float value, LOCAL float *scratch, int span, int is_max) {
  scratch[THREAD] = value;
  BARRIER;
  float result = scratch[THREAD % span];
  for (int other = THREAD % span + span; other < THREADS; other += span) {
    result = is_max ? fmax(result, scratch[other]) : result + scratch[other];
  }
  BARRIER;
  return result;
}
#endif
