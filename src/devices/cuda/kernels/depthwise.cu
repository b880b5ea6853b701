// Convolution with one filter for each channel; PASS is as in product.cu. A thread takes WIDTH neighbouring channels
// of a strip of STRIP positions along x. The loops unroll fully, so its filters stay in registers and an input that
// several positions of the strip share is loaded once. A block is LANES threads wide along the channels.

constexpr int kTaps = Z::kernel * Y::kernel * X::kernel;
constexpr int kDepth = PASS == 1 ? Z::input : Z::output, kHeight = PASS == 1 ? Y::input : Y::output;
constexpr int kLength = PASS == 1 ? X::input : X::output;
constexpr int kStrips = BATCH * kDepth * kHeight * ceil_div(kLength, STRIP);
constexpr int kBlockStrips = THREADS / LANES;

/// The output position that meets an input position under a tap; past the output if there is none.
template <class A>
FUNCTION uint output_meeting(uint position, uint tap) {
  const uint distance = position + A::before - tap * A::dilation;
  return distance % A::stride == 0 ? distance / A::stride : A::output;
}

/// What a tap of position `i` of a strip reads: the input, or for the input gradient the output's gradient.
FUNCTION Floats<WIDTH> read(const float *source, Place first, uint i, uint tap, uint channel) {
  const Place t = place_of<Z::kernel, Y::kernel, X::kernel>(tap);
  const Element element =
      PASS == 1 ? element_at<Z::output, Y::output, X::output, CHANNELS>(
                      {first.sample, output_meeting<Z>(first.z, t.z), output_meeting<Y>(first.y, t.y), 0},
                      {0, 0, 0, output_meeting<X>(first.x + i, t.x)}, channel)
                : element_at<Z::input, Y::input, X::input, CHANNELS>(
                      window_origin<Z, Y, X>(first),
                      {0, t.z * Z::dilation, t.y * Y::dilation, t.x * X::dilation + i * X::stride}, channel);
  return element.exists ? load<WIDTH>(source + element.index) : Floats<WIDTH>{};
}

FUNCTION Place first_position(uint strip) {
  Place place = place_of<kDepth, kHeight, ceil_div(kLength, STRIP)>(strip);
  place.x *= STRIP;
  return place;
}

FUNCTION Element own_element(Place first, uint i, uint channel) {
  return element_at<kDepth, kHeight, kLength, CHANNELS>(first, {0, 0, 0, i}, channel);
}

#if PASS != 2
KERNEL depthwise(const float *__restrict__ source, const float *__restrict__ weight, const float *bias, float *out) {
  const uint channel = (GROUP_Y * LANES + threadIdx.x % LANES) * WIDTH;
  const uint strip = blockIdx.x * kBlockStrips + threadIdx.x / LANES;
  if (channel >= CHANNELS || strip >= kStrips) return;
  Floats<WIDTH> filters[kTaps];
  UNROLL for (int i = 0; i < kTaps; ++i) filters[i] = load<WIDTH>(weight + channel * kTaps + i * WIDTH);

  const Place first = first_position(strip);
  Floats<WIDTH> sums[STRIP];
  UNROLL for (int i = 0; i < STRIP; ++i) {
    sums[i] = BIAS ? load<WIDTH>(bias + channel) : Floats<WIDTH>{};
    UNROLL for (int tap = 0; tap < kTaps; ++tap) {
      const Floats<WIDTH> values = read(source, first, i, tap, channel);
      UNROLL for (int j = 0; j < WIDTH; ++j) {
        sums[i].at[j] += values.at[j] * filters[(j * kTaps + tap) / WIDTH].at[(j * kTaps + tap) % WIDTH];
      }
    }
  }
  UNROLL for (int i = 0; i < STRIP; ++i) {
    const Element target = own_element(first, i, channel);
    if (target.exists) store(out + target.index, sums[i]);
  }
}
#else
// Each block sums over its share of the strips, and writes one part as [channel][tap].
KERNEL depthwise(const float *__restrict__ grad, const float *__restrict__ source, const float *, float *parts) {
  const uint channel = (GROUP_Y * LANES + threadIdx.x % LANES) * WIDTH;
  float sums[WIDTH * kTaps] = {};
  for (uint strip = blockIdx.x * kBlockStrips + threadIdx.x / LANES; strip < kStrips && channel < CHANNELS;
       strip += SPLITS * kBlockStrips) {
    const Place first = first_position(strip);
    UNROLL for (int i = 0; i < STRIP; ++i) {
      const Element own = own_element(first, i, channel);
      if (kLength % STRIP != 0 && !own.exists) break;
      const Floats<WIDTH> factors = load<WIDTH>(grad + own.index);
      UNROLL for (int tap = 0; tap < kTaps; ++tap) {
        const Floats<WIDTH> values = read(source, first, i, tap, channel);
        UNROLL for (int j = 0; j < WIDTH; ++j) sums[j * kTaps + tap] += factors.at[j] * values.at[j];
      }
    }
  }

  constexpr int kBlockWeights = LANES * WIDTH * kTaps;
  SHARED float all[kBlockStrips * kBlockWeights];
  UNROLL for (int i = 0; i < WIDTH * kTaps; ++i) all[THREAD * WIDTH * kTaps + i] = sums[i];
  BARRIER;
  for (int i = THREAD; i < kBlockWeights && GROUP_Y * kBlockWeights + i < CHANNELS * kTaps; i += THREADS) {
    float total = 0;
    for (int row = 0; row < kBlockStrips; ++row) total += all[row * kBlockWeights + i];
    parts[blockIdx.x * CHANNELS * kTaps + GROUP_Y * kBlockWeights + i] = total;
  }
}
#endif
