// Pooling. Each output position finds its window once, then walks it for each vector of channels, which are adjacent in
// memory. The gradients gather: each input position sums its windows' terms in a fixed order, with no atomics.

#if WIDE_MASK
#define MASK int
#define NO_WINNER -1
#else
#define MASK uchar
#define NO_WINNER 255
#endif

#define AT (row * COLUMNS + channel)
#define VALUE READ(source + TAP_ROW * COLUMNS + channel)
#define WINDOW_AT (WINDOW_ROW * COLUMNS + channel)
// One term for each tap of a window, or for each window over a position.
#define ADD(type, name, term) ADD_TO(type, name, term, LONG_WINDOWS)

FUNCTION float divisor_of(Reach z, Reach y, Reach x, float fixed, int with_padding) {
  if (fixed != 0.0f) return fixed;
  return (float)(with_padding ? z.padded * y.padded * x.padded
                              : (z.end - z.begin) * (y.end - y.begin) * (x.end - x.begin));
}

#ifdef KERNEL_max_pool
KERNEL max_pool(IN(element, source), OUT(element, result), OUT(MASK, mask) SIZES) {
  BIND(source); BIND(result); BIND(mask);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    FOR_COLUMNS(channel) {
      floatv best = (floatv)(MINUS_INFINITY);
      intv winner = (intv)(TAP_AT(rz.begin, ry.begin, rx.begin));
      FOR_TAPS {
        const floatv value = VALUE;
        const intv wins = !(value <= best) & (best == best);  // the first NaN wins, and stays
        best = wins ? value : best;
        winner = wins ? (intv)(TAP) : winner;
      }
      WRITE(best, result + AT);
      if (HAS_MASK) STORE(CONVERT(MASK, winner), mask + AT);
    }
  }
}
#endif

#ifdef KERNEL_avg_pool
KERNEL avg_pool(IN(element, source), OUT(element, result), float fixed SIZES) {
  BIND(source); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    const float divisor = divisor_of(rz, ry, rx, fixed, WITH_PADDING);
    FOR_COLUMNS(channel) {
      DECLARE_SUM(floatv, total);
      FOR_TAPS ADD(floatv, total, VALUE);
      WRITE(total / divisor, result + AT);
    }
  }
}
#endif

#ifdef KERNEL_lp_pool
KERNEL lp_pool(IN(element, source), OUT(element, result), float norm SIZES) {
  BIND(source); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    FOR_COLUMNS(channel) {
      DECLARE_SUM(float, total);
      float largest = 0.0f;
      FOR_TAPS {
        const float size = fabs(VALUE);
        ADD(float, total, size);
        largest = fmax(largest, size);
      }
      // Powers of the values over the largest cannot overflow. Zero, infinity and NaN are already in `total`.
      if (norm != 1.0f && total > 0.0f && largest < -MINUS_INFINITY) {
        DECLARE_SUM(float, powers);
        FOR_TAPS {
          const float share = fabs(VALUE) / largest;
          ADD(float, powers, norm == 2.0f ? share * share : pow(share, norm));
        }
        total = largest * (norm == 2.0f ? sqrt(powers) : pow(powers, 1.0f / norm));
      }
      WRITE(total, result + AT);
    }
  }
}
#endif

#ifdef KERNEL_stochastic_pool
KERNEL stochastic_pool(IN(float, source), IN(float, draws), OUT(float, result), OUT(MASK, mask) SIZES) {
  BIND(source); BIND(draws); BIND(result); BIND(mask);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    FOR_COLUMNS(channel) {
      float total = 0.0f;
      FOR_TAPS total += fmax(VALUE, 0.0f);
      const float threshold = draws[AT] * total;
      float running = 0.0f;
      float drawn = 0.0f;
      int winner = NO_WINNER;
      FOR_TAPS {
        const float value = VALUE;
        if (value > 0.0f && (winner == NO_WINNER || !(running > threshold))) {
          running += value;
          drawn = value;
          winner = TAP;
        }
      }
      result[AT] = drawn;
      if (HAS_MASK) mask[AT] = (MASK)winner;
    }
  }
}
#endif

#ifdef KERNEL_stochastic_mean_pool
KERNEL stochastic_mean_pool(IN(float, source), OUT(float, result) SIZES) {
  BIND(source); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    DECLARE_REACH;
    FOR_COLUMNS(channel) {
      DECLARE_SUM(float, total);
      DECLARE_SUM(float, squares);
      FOR_TAPS {
        const float positive = fmax(VALUE, 0.0f);
        ADD(float, total, positive);
        ADD(float, squares, positive * positive);
      }
      result[AT] = total > 0.0f ? squares / total : 0.0f;
    }
  }
}
#endif

#if defined(KERNEL_max_pool_grad) || defined(KERNEL_unpool)
// Where several windows chose a position, the gradient adds them up and unpooling keeps the last.
#ifdef KERNEL_unpool
#define JOIN_IN(total, chosen, value) total = (chosen) ? (value) : total
KERNEL unpool(IN(float, source), IN(MASK, mask), OUT(float, result) SIZES) {
#else
#define JOIN_IN(total, chosen, value) ADD(floatv, total, (chosen) ? (value) : ZEROS)
KERNEL max_pool_grad(IN(float, source), IN(MASK, mask), OUT(float, result) SIZES) {
#endif
  BIND(source); BIND(mask); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, input);
    DECLARE_COVER;
    FOR_COLUMNS(channel) {
      DECLARE_SUM(floatv, total);
      FOR_WINDOWS {
        const floatv value = LOAD(source + WINDOW_AT);
        JOIN_IN(total, CONVERT(int, LOAD(mask + WINDOW_AT)) == TAP, value);
      }
      STORE(total, result + AT);
    }
  }
}
#endif

#ifdef KERNEL_avg_pool_grad
KERNEL avg_pool_grad(IN(float, grad), OUT(float, result), float fixed SIZES) {
  BIND(grad); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, input);
    DECLARE_COVER;
    FOR_COLUMNS(channel) {
      DECLARE_SUM(floatv, total);
      FOR_WINDOWS {
        const float divisor =
            divisor_of(reach_of(depth, oz), reach_of(height, oy), reach_of(width, ox), fixed, WITH_PADDING);
        ADD(floatv, total, LOAD(grad + WINDOW_AT) * (1.0f / divisor));
      }
      STORE(total, result + AT);
    }
  }
}
#endif

#ifdef KERNEL_lp_pool_grad
KERNEL lp_pool_grad(IN(float, grad), IN(float, source), IN(float, pooled), OUT(float, result), float norm SIZES) {
  BIND(grad); BIND(source); BIND(pooled); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, input);
    DECLARE_COVER;
    FOR_COLUMNS(channel) {
      const float value = source[AT];
      DECLARE_SUM(float, total);
      FOR_WINDOWS {
        const float whole = pooled[WINDOW_AT];
        const float share = norm == 2.0f ? fabs(value) / whole : pow(fabs(value) / whole, norm - 1.0f);
        ADD(float, total, grad[WINDOW_AT] * (value == 0.0f || whole == 0.0f ? 0.0f : copysign(share, value)));
      }
      result[AT] = total;
    }
  }
}
#endif

#ifdef KERNEL_unpool_grad
FUNCTION int position_under(Axis axis, int index, int tap) { return origin_of(axis, index) + tap * axis.dilation; }

// A window gets the gradient at its winner, unless a later window chose the same position.
KERNEL unpool_grad(IN(float, grad), IN(MASK, mask), OUT(float, result) SIZES) {
  BIND(grad); BIND(mask); BIND(result);
  DECLARE_AXES;
  FOR_ROWS(row) {
    LOCATE(row, output);
    const int own_z = z, own_y = y, own_x = x;
    FOR_COLUMNS(channel) {
      const int winner = mask[AT];
      float value = 0.0f;
      if (winner != NO_WINNER) {
        const int z = position_under(depth, own_z, winner / width.taps / height.taps);
        const int y = position_under(height, own_y, winner / width.taps % height.taps);
        const int x = position_under(width, own_x, winner % width.taps);
        DECLARE_COVER;
        int owner = -1;
        FOR_WINDOWS owner = mask[WINDOW_AT] == TAP ? WINDOW_ROW : owner;
        if (owner == row) value = grad[ROW_AT(input, z, y, x) * COLUMNS + channel];
      }
      result[AT] = value;
    }
  }
}
#endif
