// What every kernel starts with. THREADS is 1 in the variants for CPUs, and LANES is 1 in those for GPUs.
//
// Upper-case sizes come in through SIZES, at the end of the parameters: as build constants if the tensors are large
// enough to repay a compilation, otherwise as arguments.

#define LOAD_ONE(pointer) (*(pointer))
#define STORE_ONE(value, pointer) (*(pointer) = (value))
#if LANES == 1
#define VECTOR(type) type
#define LOAD LOAD_ONE
#define STORE STORE_ONE
#define CONVERT(type, value) ((type)(value))
#endif
typedef VECTOR(float) floatv;
typedef VECTOR(int) intv;
#define ZEROS ((floatv)(0.0f))
#define MINUS_INFINITY AS_FLOAT(0xff800000u)
#define NOT_A_NUMBER AS_FLOAT(0x7fc00000u)

// A float32 sum loses the terms that are small beside its total. If `is_long`, this one carries what each addition lost
// into the next, by Kahan's method.
#define LONG_SUM 256
#define FINITE(value) (fabs(value) < -MINUS_INFINITY)
#define DECLARE_SUM(type, name) type name = (type)(0.0f), name##_lost = (type)(0.0f)
#define ADD_TO(type, name, term, is_long)                                                 \
  do {                                                                                    \
    const type part_ = (is_long) ? (term) - name##_lost : (term), sum_ = name + part_;    \
    if (is_long) name##_lost = FINITE(sum_) ? (sum_ - name) - part_ : (type)(0.0f);       \
    name = sum_;                                                                          \
  } while (0)

// Stores the lanes `pitch` elements apart.
FUNCTION void scatter(floatv value, GLOBAL float *target, int pitch) {
  float lanes[LANES];
  STORE(value, lanes);
  UNROLL for (int lane = 0; lane < LANES; ++lane) target[lane * pitch] = lanes[lane];
}

// FOR_ROWS around FOR_COLUMNS covers a matrix of ROWS by COLUMNS.
#if THREADS == 1
// A thread takes CHUNK whole rows. A row's last vector overlaps the one before it, so no loop needs a scalar tail.
#define FOR_ROWS(row) for (int row = GROUP_X * CHUNK, row##_end = row + min(CHUNK, ROWS - row); row < row##_end; ++row)
#define FOR_COLUMNS(column) \
  for (int column = 0, covered = 0; covered < COLUMNS; covered = column + LANES, column = min(covered, COLUMNS - LANES))
#else
// A thread takes one element, so neighbouring threads touch neighbouring addresses.
#define ELEMENT ((uint)GROUP_X * THREADS + THREAD)
#define ONCE(name, value, condition) for (int name = (value), name##_due = (condition); name##_due; name##_due = 0)
#define FOR_ROWS(row) ONCE(row, ELEMENT / COLUMNS, ELEMENT / COLUMNS < (uint)ROWS)
#define FOR_COLUMNS(column) ONCE(column, ELEMENT % COLUMNS, 1)
#endif
