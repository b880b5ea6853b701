// The element types that pooling takes. READ widens to float; WRITE rounds to the nearest, with ties to even.

#if ELEMENT_TYPE == FLOAT32
typedef float element;
#define READ LOAD
#define WRITE STORE
#else
#define READ(pointer) widen(*(pointer))
#define WRITE(value, pointer) (*(pointer) = narrow(value))

// Drops the lowest bits, with ties to even.
FUNCTION uint round_off(uint bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1u + ((bits >> dropped) & 1u)) >> dropped;
}

#if ELEMENT_TYPE == FLOAT16
typedef ushort element;
#define REBIAS (112u << 23)
FUNCTION float widen(element stored) {
  const uint bits = stored & 0x7fffu;
  const float normal = AS_FLOAT((bits << 13) + (bits >= 0x7c00u ? 2 * REBIAS : REBIAS));
  const float size = bits < 0x400u ? (float)bits * (1.0f / 16777216.0f) : normal;
  return stored >= 0x8000u ? -size : size;
}
FUNCTION element narrow(float value) {
  const float size = fabs(value);
  uint bits = 0x7e00u;
  if (size < 1.0f / 16384.0f) {
    bits = (uint)rint(size * 16777216.0f);
  } else if (size == size) {
    bits = min(round_off(AS_UINT(size) - REBIAS, 13), 0x7c00u);
  }
  return (element)(bits | ((AS_UINT(value) >> 16) & 0x8000u));
}
#elif ELEMENT_TYPE == BFLOAT16
typedef ushort element;
FUNCTION float widen(element stored) { return AS_FLOAT((uint)stored << 16); }
FUNCTION element narrow(float value) { return (element)(value == value ? round_off(AS_UINT(value), 16) : 0x7fc0u); }
#else
#if ELEMENT_TYPE == INT8
typedef signed char element;
#define LOWEST -128.0f
#else
typedef uchar element;
#define LOWEST 0.0f
#endif
FUNCTION float widen(element stored) { return (float)stored; }
FUNCTION element narrow(float value) {
  return (element)(value == value ? rint(fmin(fmax(value, LOWEST), LOWEST + 255.0f)) : 0.0f);
}
#endif
#endif
