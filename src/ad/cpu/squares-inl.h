// Moving integers between the lanes of vectors. Highway's foreach_target.h includes this once for each target.
#if defined(HEADRACE_AD_SQUARES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEADRACE_AD_SQUARES_INL_H
#undef HEADRACE_AD_SQUARES_INL_H
#else
#define HEADRACE_AD_SQUARES_INL_H
#endif

#include <hwy/highway.h>

#include <array>

HWY_BEFORE_NAMESPACE();
namespace hr::ad::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// `use(tag)` for vectors that are no longer than rows of `width` need.
template <class E, class Use>
HWY_INLINE void with_side(int width, const Use& use) {
  if (width <= 4) return use(hn::CappedTag<E, 4>());
  if (width <= 8) return use(hn::CappedTag<E, 8>());
  use(hn::CappedTag<E, 16>());
}

/// Parting the even lanes from the odd, once for each bit of the side, transposes a square.
template <class Tag, class E>
HWY_INLINE void transpose_square(Tag tag, const E* from, int pitch, E* out, int out_pitch) {
  constexpr int kSide = hn::MaxLanes(Tag());
  hn::Vec<Tag> lines[2][kSide];
  int turn = 0;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[0][i] = hn::LoadU(tag, from + i * pitch);
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (int bit = kSide / 2; bit > 0; bit /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      lines[1 - turn][i] = hn::ConcatEven(tag, lines[turn][2 * i + 1], lines[turn][2 * i]);
      lines[1 - turn][kSide / 2 + i] = hn::ConcatOdd(tag, lines[turn][2 * i + 1], lines[turn][2 * i]);
    }
    turn = 1 - turn;
  }
#endif
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) hn::Store(lines[turn][i], tag, out + i * out_pitch);
}

/// In whole squares, so both matrices need room beyond `rows` and `cols`. The rows of `out` are aligned.
template <class Tag, class E>
void transpose(Tag tag, const E* from, int pitch, E* out, int out_pitch, int rows, int cols) {
  constexpr int kSide = hn::MaxLanes(Tag());
  for (int i = 0; i < rows; i += kSide) {
    for (int j = 0; j < cols; j += kSide)
      transpose_square(tag, from + i * pitch + j, pitch, out + j * out_pitch + i, out_pitch);
  }
}

/// For each mask, the places of its set bits.
template <class E, int Lanes>
alignas(64) constexpr auto kPlacesOfBits = [] {
  std::array<std::array<E, Lanes>, 1 << Lanes> places{};
  for (int mask = 0; mask < 1 << Lanes; ++mask) {
    for (int lane = 0, found = 0; lane < Lanes; ++lane) {
      if ((mask >> lane) % 2 == 1) places[mask][found++] = lane;
    }
  }
  return places;
}();

/// The kept lanes first. Up to eight lanes, Highway 1.0's own copies a table to the stack at every call.
template <class Tag>
HWY_INLINE hn::Vec<Tag> compress(Tag tag, hn::Vec<Tag> values, hn::Mask<Tag> is_kept) {
  constexpr int kLanes = hn::MaxLanes(Tag());
  if constexpr (kLanes > 8) {
    return hn::Compress(values, is_kept);
  } else {
    std::uint8_t bits[8] = {};
    hn::StoreMaskBits(tag, is_kept, bits);
    return hn::TableLookupLanes(values,
                                hn::SetTableIndices(tag, kPlacesOfBits<hn::TFromD<Tag>, kLanes>[bits[0]].data()));
  }
}

}  // namespace hr::ad::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
