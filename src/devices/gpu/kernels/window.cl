// The geometry of a window, as tarn/window.hpp defines it. A row is a sample's position, and a column a channel.
// With the sizes as build constants, the structs vanish and the loops over unclipped windows unroll.

typedef struct {
  int input, output, taps, stride, dilation, before, after, adaptive;
  int clipped;  // whether any window leaves the input
} Axis;

// One window along one axis: the position under tap 0, the taps on the input, and the count with declared padding.
typedef struct {
  int origin, begin, end, padded;
} Reach;

// The outputs along one axis whose windows span a position.
typedef struct {
  int begin, end;
} Cover;

#define AXIS(A) \
  {A##_INPUT, A##_OUTPUT, A##_TAPS, A##_STRIDE, A##_DILATION, A##_BEFORE, A##_AFTER, A##_ADAPTIVE, A##_CLIPPED}
#define DECLARE_AXES const Axis depth = AXIS(Z), height = AXIS(Y), width = AXIS(X)

// Declares `sample`, `z`, `y` and `x` for a row. `side` is `input` or `output`.
#define LOCATE(row, side)                                            \
  const int x = (uint)(row) % width.side;                            \
  const int y = (uint)(row) / width.side % height.side;              \
  const int z = (uint)(row) / width.side / height.side % depth.side; \
  const int sample = (uint)(row) / width.side / height.side / depth.side
#define ROW_AT(side, z, y, x) (((sample * depth.side + (z)) * height.side + (y)) * width.side + (x))
#define TAP_AT(z, y, x) (((z) * height.taps + (y)) * width.taps + (x))

FUNCTION int origin_of(Axis axis, int index) {
  return axis.adaptive ? (int)((wide)index * axis.input / axis.output) : index * axis.stride - axis.before;
}

FUNCTION int taps_below(Axis axis, int origin, int limit) {
  return limit <= origin ? 0 : min((limit - 1 - origin) / axis.dilation + 1, axis.taps);
}

FUNCTION Reach reach_of(Axis axis, int index) {
  Reach reach = {origin_of(axis, index), 0, axis.taps, axis.taps};
  if (axis.adaptive) {
    reach.end = (int)(((wide)(index + 1) * axis.input + axis.output - 1) / axis.output) - reach.origin;
    reach.padded = reach.end;
  } else if (axis.clipped) {
    reach.begin = taps_below(axis, reach.origin, 0);
    reach.end = taps_below(axis, reach.origin, axis.input + min(axis.after, 0));
    reach.padded = taps_below(axis, reach.origin, axis.input + axis.after);
  }
  return reach;
}

FUNCTION Cover cover_of(Axis axis, int position) {
  Cover cover = {0, 0};
  const int shifted = position + axis.before;
  if (axis.adaptive) {
    cover.begin = (int)((wide)position * axis.output / axis.input);
    cover.end = (int)(((wide)(position + 1) * axis.output + axis.input - 1) / axis.input);
  } else if (shifted >= 0 && position < axis.input + min(axis.after, 0)) {
    const int beyond = shifted - (axis.taps - 1) * axis.dilation;
    cover.begin = beyond <= 0 ? 0 : (beyond - 1) / axis.stride + 1;
    cover.end = min(shifted / axis.stride + 1, axis.output);
  }
  return cover;
}

// The tap of a covering window that lies on a position, or -1 if the position is between two taps.
FUNCTION int tap_on(Axis axis, int index, int position) {
  const uint distance = position - origin_of(axis, index);
  return distance % axis.dilation == 0 ? (int)(distance / axis.dilation) : -1;
}

// After LOCATE on the output: FOR_TAPS visits the window's input positions in row-major order.
#define DECLARE_REACH const Reach rz = reach_of(depth, z), ry = reach_of(height, y), rx = reach_of(width, x)
#define FOR_TAPS                                 \
  for (int tz = rz.begin; tz < rz.end; ++tz)     \
    for (int ty = ry.begin; ty < ry.end; ++ty)   \
      for (int tx = rx.begin; tx < rx.end; ++tx)
#define TAP TAP_AT(tz, ty, tx)
#define TAP_ROW \
  ROW_AT(input, rz.origin + tz * depth.dilation, ry.origin + ty * height.dilation, rx.origin + tx * width.dilation)

// After LOCATE on the input: FOR_WINDOWS visits the windows that read the position in row-major order, and sets TAP.
#define DECLARE_COVER const Cover cz = cover_of(depth, z), cy = cover_of(height, y), cx = cover_of(width, x)
#define FOR_COVER(o, t, cover, axis, position) \
  for (int o = cover.begin, t = 0; o < cover.end; ++o) if ((t = tap_on(axis, o, position)) >= 0)
#define FOR_WINDOWS FOR_COVER(oz, tz, cz, depth, z) FOR_COVER(oy, ty, cy, height, y) FOR_COVER(ox, tx, cx, width, x)
#define WINDOW_ROW ROW_AT(output, oz, oy, ox)
