// The split format on the device; split.h describes it.
#pragma once

#include <cuda_fp16.h>

#include "kernel/cuda/split.h"

namespace hr::kernel::cuda::split {

/// Entries of K are multiplied by this before they are split, so that small ones keep their bits.
constexpr float kEntryScale = 0x1p14F;
/// A line has eight pieces of 16 bytes: four of hi, then four of lo.
constexpr int kPieceTerms = 8;
constexpr int kHalfLine = 4;

/// Where a piece lies within a plane, counted in pieces.
__device__ __forceinline__ Index piece_at(Index line, int piece) {
  return line * 8 + (piece ^ static_cast<int>(line % 8));
}

__device__ __forceinline__ float2 widen(unsigned pair) {
  return __half22float2(*reinterpret_cast<const __half2*>(&pair));
}

__device__ __forceinline__ unsigned narrow(float a, float b) {
  const __half2 pair = __floats2half2_rn(a, b);
  return *reinterpret_cast<const unsigned*>(&pair);
}

__device__ __forceinline__ void split_pair(float a, float b, unsigned& hi, unsigned& lo) {
  hi = narrow(a, b);
  lo = narrow(a - widen(hi).x, b - widen(hi).y);
}

/// Eight terms.
struct Piece {
  alignas(16) unsigned hi[4];
  alignas(16) unsigned lo[4];

  static __device__ __forceinline__ Piece of(const float (&terms)[kPieceTerms]) {
    Piece piece;
#pragma unroll
    for (int k = 0; k < 4; ++k) split_pair(terms[2 * k], terms[2 * k + 1], piece.hi[k], piece.lo[k]);
    return piece;
  }

  /// Piece `index`, counted over all planes, of one line among `lines`.
  static __device__ __forceinline__ Piece load(const void* operand, Index lines, Index line, Index index) {
    const uint4* plane = static_cast<const uint4*>(operand) + index / kHalfLine * lines * 8;
    Piece piece;
    *reinterpret_cast<uint4*>(piece.hi) = __ldg(plane + piece_at(line, index % kHalfLine));
    *reinterpret_cast<uint4*>(piece.lo) = __ldg(plane + piece_at(line, index % kHalfLine + kHalfLine));
    return piece;
  }

  __device__ __forceinline__ void store(void* operand, Index lines, Index line, Index index) const {
    uint4* plane = static_cast<uint4*>(operand) + index / kHalfLine * lines * 8;
    plane[piece_at(line, index % kHalfLine)] = *reinterpret_cast<const uint4*>(hi);
    plane[piece_at(line, index % kHalfLine + kHalfLine)] = *reinterpret_cast<const uint4*>(lo);
  }

  __device__ __forceinline__ float operator[](int term) const {
    return term % 2 == 0 ? widen(hi[term / 2]).x + widen(lo[term / 2]).x
                         : widen(hi[term / 2]).y + widen(lo[term / 2]).y;
  }
};

}  // namespace hr::kernel::cuda::split
