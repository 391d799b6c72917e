// A warp's products on the tensor cores, for any card from sm_80. With g = lane / 4 and t = lane % 4, a thread holds
// a at (g, t), (g + 8, t) and four terms further on, b at (t, g) and four terms further on, and the sums at (g, 2t),
// (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1).
#pragma once

namespace hr::cuda {

/// 16 x 8 sums += 4 terms, in float64.
__device__ __forceinline__ void multiply_add(double (&sums)[4], double top, double bottom, double b) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(top), "d"(bottom), "d"(b));
#else
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1};\n"
      "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(top), "d"(bottom), "d"(b));
#endif
}

/// The same for 16 terms, which Hopper takes without waiting for the sums in between.
__device__ __forceinline__ void multiply_add(double (&sums)[4], const double2 (&a)[4], const double (&b)[4]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k16.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7, %8, %9, %10, %11}, "
      "{%12, %13, %14, %15}, {%0, %1, %2, %3};"
      : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
      : "d"(a[0].x), "d"(a[0].y), "d"(a[1].x), "d"(a[1].y), "d"(a[2].x), "d"(a[2].y), "d"(a[3].x), "d"(a[3].y),
        "d"(b[0]), "d"(b[1]), "d"(b[2]), "d"(b[3]));
#else
  for (int k = 0; k < 4; ++k) multiply_add(sums, a[k].x, a[k].y, b[k]);
#endif
}

/// 16 x 8 sums += 8 terms, in TF32: the last 13 bits of each factor are ignored, and the sums are truncated.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

/// 16 x 8 sums += 16 terms, in float16. Each register holds two neighbouring terms, and the sums are truncated.
__device__ __forceinline__ void multiply_add_halves(float (&sums)[4], const unsigned (&a)[4], unsigned first,
                                                    unsigned second) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(first), "r"(second));
}

/// Four 8 x 8 squares of float16 numbers from shared memory. Lane l gives the address of row l % 8 of square l / 8.
template <bool Transposed>
__device__ __forceinline__ void load_squares(unsigned (&out)[4], const void* row) {
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (Transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
  }
}

}  // namespace hr::cuda
