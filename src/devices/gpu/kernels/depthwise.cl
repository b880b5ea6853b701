// Convolution with one filter for each channel, and the zero padding that the CPU's products need. Channels run along
// the lanes or the threads, so every access is contiguous once the weights are transposed to [tap][channel].

#ifdef KERNEL_depthwise
KERNEL depthwise(IN(float, source), IN(float, weight), IN(float, bias), OUT(float, result) SIZES) {
  BIND(source); BIND(weight); BIND(bias); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    FOR_COLUMNS(channel) {
      floatv total = ZEROS;
      if (HAS_BIAS) total = LOAD(bias + channel);
      FOR_TAPS total += LOAD(source + TAP_ROW * COLUMNS + channel) * LOAD(weight + TAP * COLUMNS + channel);
      STORE(total, result + row * COLUMNS + channel);
    }
  }
}
#endif

#ifdef KERNEL_depthwise_input_grad
KERNEL depthwise_input_grad(IN(float, grad), IN(float, weight), OUT(float, result) SIZES) {
  BIND(grad); BIND(weight); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, input);
    DECLARE_COVER;
    FOR_COLUMNS(channel) {
      floatv total = ZEROS;
      FOR_WINDOWS total += LOAD(grad + WINDOW_ROW * COLUMNS + channel) * LOAD(weight + TAP * COLUMNS + channel);
      STORE(total, result + row * COLUMNS + channel);
    }
  }
}
#endif

#ifdef KERNEL_depthwise_weight_grad
// A reduction whose rows are whole lines of the output. Neighbouring groups take the taps of one part, so they find
// it in cache. The result is [part][channel][tap].
KERNEL depthwise_weight_grad(IN(float, grad), IN(float, source), OUT(float, result) SIZES) {
  BIND(grad); BIND(source); BIND(result);
  DECLARE_SCRATCH;
  DECLARE_AXES;
  const int taps = depth.taps * height.taps * width.taps;
  const int tap = GROUP_X % taps;
  const int shift = tap % width.taps * width.dilation - width.before;
  const int begin = shift >= 0 ? 0 : (-shift - 1) / width.stride + 1;
  const int end = shift >= width.input ? 0 : min((width.input - 1 - shift) / width.stride + 1, width.output);
  FOR_TILE(channel, GROUP_X / taps) {
    floatv total = ZEROS;
    FOR_PART(line) {
      LOCATE(line * width.output, output);
      const int in_z = origin_of(depth, z) + tap / width.taps / height.taps * depth.dilation;
      const int in_y = origin_of(height, y) + tap / width.taps % height.taps * height.dilation;
      if (in_z < 0 || in_z >= depth.input || in_y < 0 || in_y >= height.input) continue;
      DECLARE_SUM(floatv, along);
      UNROLL_BY_4 for (int i = begin; i < end; ++i) {
        const floatv term = LOAD(grad + (line * width.output + i) * COLUMNS + channel) *
                            LOAD(source + ROW_AT(input, in_z, in_y, i * width.stride + shift) * COLUMNS + channel);
        ADD_TO(floatv, along, term, width.output > LONG_SUM);
      }
      total += along;
    }
    total = GROUP_SUM(total);
    if (OWNS(GROUP_X / taps)) scatter(total, result + (GROUP_Y * COLUMNS + channel) * taps + tap, taps);
  }
}
#endif

#ifdef KERNEL_pad
// The window has one tap.
KERNEL pad(IN(float, source), OUT(float, result) SIZES) {
  BIND(source); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    const int in_z = z - depth.before, in_y = y - height.before, in_x = x - width.before;
    const int inside =
        (uint)in_z < (uint)depth.input && (uint)in_y < (uint)height.input && (uint)in_x < (uint)width.input;
    FOR_COLUMNS(channel) {
      floatv value = ZEROS;
      if (inside) value = LOAD(source + ROW_AT(input, in_z, in_y, in_x) * COLUMNS + channel);
      STORE(value, result + row * COLUMNS + channel);
    }
  }
}
#endif
