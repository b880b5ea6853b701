// What both variants of the product share; product.hpp explains the sizes. An index of a row (R) or of a step (S) has
// five digits, and each digit moves through the operands by its own pitch.

#define DIGIT_4(I, index) ((int)((uint)(index) % I##4_SIZE))
#define DIGIT_3(I, index) ((int)((uint)(index) / I##4_SIZE % I##3_SIZE))
#define DIGIT_2(I, index) ((int)((uint)(index) / I##4_SIZE / I##3_SIZE % I##2_SIZE))
#define DIGIT_1(I, index) ((int)((uint)(index) / I##4_SIZE / I##3_SIZE / I##2_SIZE % I##1_SIZE))
#define DIGIT_0(I, index) ((int)((uint)(index) / I##4_SIZE / I##3_SIZE / I##2_SIZE / I##1_SIZE))

// How far an index moves through A, or with OTHER, through C for a row and B for a step.
#define OFFSET(I, index, P)                                                                              \
  (DIGIT_0(I, index) * I##0_##P + DIGIT_1(I, index) * I##1_##P + DIGIT_2(I, index) * I##2_##P + \
   DIGIT_3(I, index) * I##3_##P + DIGIT_4(I, index) * I##4_##P)

#define PRODUCT_TENSORS IN(float, a), IN(float, b), IN(float, bias), OUT(float, c)
#define BIND_PRODUCT(group)                     \
  BIND(a); BIND(b); BIND(bias); BIND(c);        \
  a += (group) * A_GROUP;                       \
  b += (group) * B_GROUP;                       \
  bias += HAS_BIAS ? (group) * COLUMNS : 0;     \
  c += (group) * C_GROUP + GROUP_Y * C_PART

// In a long part, the totals move on to a second set every CARRY_STEPS steps, so that no float takes too many terms.
#define CARRY(height, width, from, to)       \
  UNROLL for (int r = 0; r < height; ++r) {  \
    UNROLL for (int v = 0; v < width; ++v) { \
      to[r][v] += from[r][v];                \
      from[r][v] = ZEROS;                    \
    }                                        \
  }
