// What the kernels in this folder share. Every size is a constant of the program, so divisions become products.

constexpr __device__ int ceil_div(int a, int b) { return (a + b - 1) / b; }
constexpr __device__ int smaller(int a, int b) { return a < b ? a : b; }
/// The most floats that one instruction can move within rows of this length. Tensors start on 16 bytes.
constexpr __device__ int width_for(int row) { return row % 4 == 0 ? 4 : row % 2 == 0 ? 2 : 1; }

template <int Width>
struct alignas(4 * Width) Floats {
  float at[Width];
};

template <int Width>
FUNCTION Floats<Width> load(const float *from) {
  return *(const Floats<Width> *)from;
}

template <int Width>
FUNCTION void store(float *to, Floats<Width> values) {
  *(Floats<Width> *)to = values;
}

/// A WindowAxis.
template <int Input, int Output, int Kernel, int Stride, int Dilation, int Before>
struct Axis {
  static constexpr int input = Input, output = Output, kernel = Kernel;
  static constexpr int stride = Stride, dilation = Dilation, before = Before;
};

/// Coordinates are unsigned, so one comparison finds those on the padding of either side.
struct Place {
  uint sample, z, y, x;
};

template <int Depth, int Height, int Width>
FUNCTION Place place_of(uint i) {
  return {i / (Depth * Height * Width), i / (Height * Width) % Depth, i / Width % Height, i % Width};
}

/// The index of an element in a tensor, if there is such an element.
struct Element {
  uint index;
  bool exists;
};

/// The element at `origin + step` of a channels-last tensor. The two are indexed apart, since a loop varies only one.
template <int Depth, int Height, int Width, int Channels>
FUNCTION Element element_at(Place origin, Place step, uint channel) {
  const uint first = (((origin.sample * Depth + origin.z) * Height + origin.y) * Width + origin.x) * Channels;
  const uint offset = ((step.z * Height + step.y) * Width + step.x) * Channels + channel;
  return {first + offset, origin.z + step.z < Depth && origin.y + step.y < Height && origin.x + step.x < Width};
}

/// The input position under tap 0 of an output position's window.
template <class Z, class Y, class X>
FUNCTION Place window_origin(Place o) {
  return {o.sample, o.z * Z::stride - Z::before, o.y * Y::stride - Y::before, o.x * X::stride - X::before};
}

/// The input element under a tap of the window of an output row.
template <class Z, class Y, class X, int Channels>
FUNCTION Element under_tap(uint row, uint tap, uint channel) {
  const Place t = place_of<Z::kernel, Y::kernel, X::kernel>(tap);
  return element_at<Z::input, Y::input, X::input, Channels>(
      window_origin<Z, Y, X>(place_of<Z::output, Y::output, X::output>(row)),
      {0, t.z * Z::dilation, t.y * Y::dilation, t.x * X::dilation}, channel);
}

/// Starts a copy into shared memory, of zeros if the element does not exist.
template <int Width>
FUNCTION void start_copy(float *to, const float *tensor, Element from) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"((uint)__cvta_generic_to_shared(to)),
               "l"(tensor + (from.exists ? from.index : 0)), "n"(4 * Width), "r"(from.exists ? 4 * Width : 0));
#else
  store(to, from.exists ? load<Width>(tensor + from.index) : Floats<Width>{});
#endif
}

/// Closes a group of copies.
FUNCTION void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

/// Waits for all but the last `Pending` groups of copies, and for the other threads.
template <int Pending>
FUNCTION void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
  BARRIER;
}
