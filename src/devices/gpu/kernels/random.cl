// The generator of graph/random.hpp, bit for bit, and its counter.

#ifdef KERNEL_uniform
FUNCTION uint scramble(uint x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bu;
  x = (x ^ (x >> 13)) * 0xc2b2ae35u;
  return x ^ (x >> 16);
}

KERNEL uniform(IN(wide, counter), OUT(float, y), int key_low, int key_high SIZES) {
  BIND(counter); BIND(y);
  const uint call = scramble((uint)counter[0] ^ (uint)key_low);
  const uint outer = scramble(call ^ 0x9e3779b9u);
  FOR_ROWS(row) {
    const uint inner = scramble(call + scramble((uint)(FIRST_SAMPLE + row / POSITIONS) ^ (uint)key_high));
    FOR_COLUMNS(channel) {
      const uint bits = scramble(scramble((uint)(channel * POSITIONS + row % POSITIONS) + inner) ^ outer);
      y[row * COLUMNS + channel] = (float)(int)(bits >> 8) * (1.0f / 16777216.0f);
    }
  }
}
#endif

#ifdef KERNEL_increment
KERNEL increment(IN(wide, before), OUT(wide, after) SIZES) {
  BIND(before); BIND(after);
  after[0] = before[0] + 1;
}
#endif
