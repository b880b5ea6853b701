// Matrix products from register tiles.
//
// `multiply` holds a few rows by a few vectors of the result in registers. Each step along the depth loads one row of
// a panel and broadcasts one value per row, so nearly every instruction is a multiply-add. Loops, outermost first:
// blocks of rows, panels, tiles, depth. A panel stays in the first-level cache for its block. Meanwhile the next
// panel and the memory of the next band are fetched.
//
// In int16 the same tiles run on words that hold two steps of the depth each, and the store scales their sums.

#include "devices/cpu/simd/products.hpp"

#include "devices/cpu/simd/lookahead.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "devices/cpu/simd/products.cpp"
#include <hwy/foreach_target.h>

#include "devices/cpu/simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tarn::cpu::simd::HWY_NAMESPACE {

constexpr bool kManyRegisters = kLanes == 16 || HWY_ARCH_ARM_A64;
/// NEON cannot broadcast from memory within a multiply-add, so each row of a tile takes a register for its factor.
constexpr int kRowsOfThree = kLanes == 16 ? 8 : (kManyRegisters ? 6 : 4);
constexpr int kRowsOfFour = kLanes == 16 ? 6 : 4;
constexpr int64_t kBlockRows = 96;
/// A core gets about one byte from memory in the time of this many multiply-adds.
constexpr size_t kProductsPerByte = 6;

/// The instructions that add a product to a sum.
enum class Arithmetic : uint8_t { Floats, Pairs, FusedPairs };

// A tile of three vectors is one register short. Given the choice, clang would take memory every time.
#ifdef __clang__
#define TARN_OR_MEMORY "v"
#else
#define TARN_OR_MEMORY "vm"
#endif

// In assembly, since Highway 1.0 has no target for VNNI, and with intrinsics GCC 12 spills the tile.
template <Arithmetic With>
HWY_INLINE Vector add_product(Vector a, Vector b, Vector sum) {
  if constexpr (With == Arithmetic::Floats) sum = hn::MulAdd(a, b, sum);
#if HWY_TARGET <= HWY_AVX2
  if constexpr (With == Arithmetic::Pairs) {
    Vector product;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(product.raw)
        : "v"(a.raw), TARN_OR_MEMORY(b.raw));
  } else if constexpr (With == Arithmetic::FusedPairs && kLanes == 16) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else if constexpr (With == Arithmetic::FusedPairs) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
  }
#endif
  return sum;
}

/// `Plain` tiles have all their rows and whole vectors, which spares them a test at every store.
template <int Rows, int Vectors, bool Plain>
HWY_INLINE void store_tile(Vector (&sums)[Rows][Vectors], const Product& p, int64_t first_row, int64_t column) {
  const int64_t rows = Plain ? Rows : std::ssize(p.a_rows) - first_row;
  const int64_t last_lanes = Plain ? kLanes : p.columns - column - (Vectors - 1) * kLanes;
  const auto for_each = [&, c = p.c + column, c_rows = p.c_rows.data() + first_row](auto visit) TARN_INLINED {
    TARN_UNROLL for (int i = 0; i < Rows; ++i) {
      if (i >= rows) break;
      float* const row = c + c_rows[i];
      TARN_UNROLL for (int j = 0; j < Vectors; ++j)
          visit(sums[i][j], row + j * kLanes, j + 1 < Vectors ? kLanes : last_lanes);
    }
  };
  if (p.accumulate)
    for_each([](Vector& sum, const float* to, int64_t lanes) HWY_ATTR { sum += load_first(to, lanes); });
  if (p.epilogue.ceiling) {
    for_each([ceiling = splat(*p.epilogue.ceiling)](Vector sum, float* to, int64_t lanes)
                 HWY_ATTR { store_first(rectified(sum, ceiling), to, lanes); });
  } else {
    for_each([](Vector sum, float* to, int64_t lanes) HWY_ATTR { store_first(sum, to, lanes); });
  }
}

/// What a thread will read after the panel in hand.
struct Ahead {
  Lookahead& next_band;
  const float* next_panel = nullptr;
  /// To fetch of it before each tile.
  int64_t floats_per_tile = 0;
};

template <Arithmetic With, int Rows, int Vectors, bool Plain>
HWY_NOINLINE HWY_FLATTEN void product_tiles(const Product& p, const float* panel, int64_t row, int64_t end_row,
                                            int64_t column, Ahead& wishes) {
  constexpr bool kScaled = With != Arithmetic::Floats;
  constexpr size_t kFetchedPerStep = size_t{Rows} * Vectors * kLanes / kProductsPerByte;
  const Offsets depth = p.a_columns.first(p.a_columns.size() - (kScaled ? 1 : 0));
  const float* const bias = p.epilogue.bias;
  Vector start[Vectors];
  TARN_UNROLL for (int j = 0; j < Vectors; ++j) {
    const int64_t first = column + j * kLanes;
    start[j] = bias != nullptr ? load_first(bias + first, p.columns - first) : zero();
  }
  const auto wanted =
      wishes.next_band.take(static_cast<size_t>((end_row - row) / Rows) * depth.size() * kFetchedPerStep);
  const std::byte* ahead = wanted.data();
  for (; row < end_row; row += Rows) {
    const float* a[Rows];
    Vector sums[Rows][Vectors];
    TARN_UNROLL for (int i = 0; i < Rows; ++i) {
      a[i] = p.a + p.a_rows.data()[Plain ? row + i : std::min(row + i, end_row - 1)];
      TARN_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = kScaled ? zero() : start[j];
    }
    if (Plain && p.accumulate) {
      // The sums so far have often left the cache, and are needed last.
      TARN_UNROLL for (int i = 0; i < Rows; ++i) {
        const float* const so_far = p.c + p.c_rows.data()[row + i] + column;
        TARN_UNROLL for (int at = 0; at < Vectors * kLanes; at += 16) __builtin_prefetch(so_far + at, 1);
      }
    }
    for (int64_t at = 0; at < wishes.floats_per_tile; at += 16, wishes.next_panel += 16)
      __builtin_prefetch(wishes.next_panel, 0, 2);
    const float* b = panel;
    const int64_t b_stride = p.b.row_stride;
    const auto step = [&](int64_t k) TARN_INLINED {
      Vector right[Vectors];
      TARN_UNROLL for (int j = 0; j < Vectors; ++j) right[j] = load(b + j * kLanes);
      TARN_UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector left = splat(a[i][k]);
        TARN_UNROLL for (int j = 0; j < Vectors; ++j) sums[i][j] = add_product<With>(left, right[j], sums[i][j]);
      }
      b += b_stride;
    };
    if (ahead < wanted.data() + wanted.size()) {
      for (const int64_t k : depth) {
        __builtin_prefetch(ahead, 0, 2);
        ahead += kFetchedPerStep;
        step(k);
      }
    } else {
      for (const int64_t k : depth) step(k);
    }
    if constexpr (kScaled) {
      // One scale after the other: their product could be too small for a float.
      TARN_UNROLL for (int i = 0; i < Rows; ++i) {
        const Vector scale = splat(a[i][p.a_columns.back()]);
        TARN_UNROLL for (int j = 0; j < Vectors; ++j) {
          const Vector sum = hn::ConvertTo(kFloats, hn::BitCast(hn::RebindToSigned<Floats>(), sums[i][j]));
          sums[i][j] = hn::MulAdd(sum * scale, load(b + j * kLanes), start[j]);
        }
      }
    }
    store_tile<Rows, Vectors, Plain>(sums, p, row, column);
  }
}

template <Arithmetic With, int Rows, int Vectors>
HWY_INLINE void product_panel(const Product& p, const float* panel, int64_t row, int64_t end_row, int64_t column,
                              const float* next_panel) {
  constexpr int kFewRows = Rows == 6 ? 4 : Rows / 2;
  Ahead wishes{lookahead, next_panel};
  if (next_panel != nullptr)
    wishes.floats_per_tile = std::ssize(p.a_columns) * p.b.width / ((end_row - row + Rows - 1) / Rows);
  const int64_t left = (end_row - row) % Rows;
  // Seven or eight rows are two tiles of four.
  const int64_t rest = end_row - left - (Rows == 6 && (left == 1 || left == 2) && end_row - row > Rows ? Rows : 0);
  const bool whole_vectors = p.columns - column >= Vectors * kLanes;
  (whole_vectors ? product_tiles<With, Rows, Vectors, true>
                 : product_tiles<With, Rows, Vectors, false>)(p, panel, row, rest, column, wishes);
  if (rest == end_row) return;
  if (left > kFewRows) return product_tiles<With, Rows, Vectors, false>(p, panel, rest, end_row, column, wishes);
  (whole_vectors && (end_row - rest) % kFewRows == 0
       ? product_tiles<With, kFewRows, Vectors, true>
       : product_tiles<With, kFewRows, Vectors, false>)(p, panel, rest, end_row, column, wishes);
}

template <Arithmetic With>
void multiply_panels(Product p) {
  const int64_t rows = std::ssize(p.a_rows);
  for (int64_t repeat = 0; repeat < p.repeats.count; ++repeat) {
    for (int64_t row = 0, end_row = 0; row < rows; row = end_row) {
      end_row = rows - row < kBlockRows * 3 / 2 ? rows : row + kBlockRows;
      const float* b = p.b.values;
      for (int64_t column = 0; column < p.columns; column += p.b.width, b += p.b.panel_stride) {
        const int64_t width = std::min(p.b.width, p.columns - column);
        const float* next = nullptr;
        if (p.b.is_streamed) next = column + width < p.columns ? b + p.b.panel_stride : p.b.values + p.repeats.b_stride;
        if (width <= kLanes) {
          product_panel<With, 8, 1>(p, b, row, end_row, column, next);
        } else if (width <= 2 * kLanes) {
          product_panel<With, kManyRegisters ? 8 : 6, 2>(p, b, row, end_row, column, next);
        } else if (width <= 3 * kLanes) {
          product_panel<With, kRowsOfThree, 3>(p, b, row, end_row, column, next);
        } else if constexpr (kManyRegisters) {
          product_panel<With, kRowsOfFour, 4>(p, b, row, end_row, column, next);
        }
      }
    }
    p.a += p.repeats.a_stride;
    p.b.values += p.repeats.b_stride;
    p.c += p.repeats.c_stride;
  }
}

void multiply(const Product& p, [[maybe_unused]] bool vnni) {
#if HWY_TARGET <= HWY_AVX2
  if (p.element == Element::Int16)
    return vnni ? multiply_panels<Arithmetic::FusedPairs>(p) : multiply_panels<Arithmetic::Pairs>(p);
#endif
  multiply_panels<Arithmetic::Floats>(p);
}

// A few rows at a time, so that the source is read in runs that the processor foresees.
void pack_panels(const float* source, Offsets rows, int64_t columns, int64_t width, const Target to) {
  constexpr size_t kRows = 8;
  for (size_t row = 0; row < rows.size(); row += kRows) {
    const Offsets some = rows.subspan(row, std::min(kRows, rows.size() - row));
    float* panel = to.values + static_cast<int64_t>(row) * width;
    for (int64_t first = 0; first < columns; first += width, panel += to.stride) {
      const int64_t count = std::min(width, columns - first);
      for (float* target = panel; const int64_t offset : some) {
        const float* const from = source + offset + first;
        for (int64_t j = 0; j < count; j += kLanes) store(load_first(from + j, count - j), target + j);
        target += width;
      }
    }
  }
}

/// Here the lanes run along the depth, so neither factor needs packing.
template <int Rows, int Columns>
HWY_INLINE void dot_stretch(const RowProducts& p, int64_t row, int64_t column, int64_t first, int64_t end) {
  const float* const a = p.a + row * p.depth;
  const float* b[Columns];
  Vector sums[Rows][Columns];
  TARN_UNROLL for (int j = 0; j < Columns; ++j) {
    b[j] = p.b + std::min(column + j, p.b_rows - 1) * p.depth;
    TARN_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] = zero();
  }
  const auto add = [&](int64_t k, int64_t count) TARN_INLINED {
    Vector left[Rows];
    TARN_UNROLL for (int i = 0; i < Rows; ++i) left[i] = load_first(a + i * p.depth + k, count);
    TARN_UNROLL for (int j = 0; j < Columns; ++j) {
      const Vector right = load_first(b[j] + k, count);
      TARN_UNROLL for (int i = 0; i < Rows; ++i) sums[i][j] = hn::MulAdd(left[i], right, sums[i][j]);
    }
  };
  int64_t k = first;
  for (; k + kLanes <= end; k += kLanes) add(k, kLanes);
  if (k < end) add(k, end - k);
  TARN_UNROLL for (int j = 0; j < Columns; ++j) {
    if (column + j >= p.b_rows) break;
    const float bias = p.bias != nullptr ? p.bias[column + j] : 0;
    TARN_UNROLL for (int i = 0; i < Rows; ++i) {
      float& result = p.c[(row + i) * p.c_stride + column + j];
      result = hn::GetLane(hn::SumOfLanes(kFloats, sums[i][j])) + (first == 0 ? bias : result);
    }
  }
}

/// In stretches, so that no float takes too many terms.
template <int Rows, int Columns>
HWY_INLINE void dot_tile(const RowProducts& p, int64_t row, int64_t column) {
  constexpr int64_t kStretch = 1024 * kLanes;
  for (int64_t k = 0; k < p.depth; k += kStretch)
    dot_stretch<Rows, Columns>(p, row, column, k, std::min(k + kStretch, p.depth));
}

void multiply_rows(const RowProducts& p) {
  constexpr int kRows = kManyRegisters ? 4 : 3;
  constexpr int kColumns = kManyRegisters ? 6 : 4;
  for (int64_t column = 0; column < p.b_rows; column += kColumns) {
    int64_t row = 0;
    for (; row + kRows <= p.a_rows; row += kRows) dot_tile<kRows, kColumns>(p, row, column);
    for (; row + 2 <= p.a_rows; row += 2) dot_tile<2, kColumns>(p, row, column);
    if (row < p.a_rows) dot_tile<1, kColumns>(p, row, column);
  }
}

double spin_multiply_adds(int64_t rounds) {
  constexpr int kChains = 12;
  Vector chains[kChains];
  const Vector factor = splat(1 / static_cast<float>(rounds + 1));
  TARN_UNROLL for (int i = 0; i < kChains; ++i) chains[i] = splat(static_cast<float>(i));
  for (int64_t round = 0; round < rounds; ++round) {
    TARN_UNROLL for (Vector& chain : chains) chain = hn::MulAdd(chain, factor, factor);
  }
  TARN_UNROLL for (int i = 1; i < kChains; ++i) chains[0] = chains[0] + chains[i];
  // Looking at the result keeps the compiler from dropping the loop.
  return hn::GetLane(chains[0]) > 0 ? static_cast<double>(2 * rounds * kChains * kLanes) : 0;
}

}  // namespace tarn::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tarn::cpu::simd {

int64_t panel_width(Isa isa, int64_t columns) {
  const int64_t vectors = (columns + isa.lanes - 1) / isa.lanes;
  if (vectors <= 3) return vectors * isa.lanes;
  if (vectors % 2 == 1 || vectors % 3 == 0) return 3 * isa.lanes;
  return (isa.registers == 32 ? 4 : 2) * isa.lanes;
}

void multiply(Isa isa, const Product& product) { TARN_FOR_ISA(isa, multiply)(product, isa.vnni); }

void pack_panels(Isa isa, const float* source, Offsets rows, int64_t columns, int64_t width, const Target& to) {
  TARN_FOR_ISA(isa, pack_panels)(source, rows, columns, width, to);
}

double spin_multiply_adds(Isa isa, int64_t rounds) { return TARN_FOR_ISA(isa, spin_multiply_adds)(rounds); }

void multiply_rows(Isa isa, const RowProducts& product) { TARN_FOR_ISA(isa, multiply_rows)(product); }

}  // namespace tarn::cpu::simd
#endif
