#pragma once

#include "kernel/cuda/sweep.h"

namespace hr::kernel::cuda {

/// One center's column of a sink. It does not go through `Grid::set`, whose conversions would outweigh the kernel.
class SinkColumn {
 public:
  __device__ SinkColumn(const Sink& sink, const Selection& centers, Index place)
      : offset_(place < centers.count ? centers[place] * sink.out.col_stride : 0),
        rows_(place < centers.count ? sink.rows : 0) {}

  template <class U, class T>
  __device__ __forceinline__ void put(const Sink& sink, Index row, T value) const {
    if (row < rows_) static_cast<U*>(sink.out.data)[offset_ + row * sink.out.row_stride] = static_cast<U>(value);
  }

  template <class T>
  __device__ __forceinline__ void add(const Sink& sink, Index row, T value) const {
    if (row < rows_) static_cast<double*>(sink.out.data)[offset_ + row * sink.out.row_stride] += value;
  }

 private:
  Index offset_;
  Index rows_;
};

}  // namespace hr::kernel::cuda
