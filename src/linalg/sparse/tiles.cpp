#include "linalg/sparse/tiles.h"

#include "runtime/gpu.h"

namespace hr::linalg {

Allocator working_memory(Executor& device) {
  return [&device](const Shape& shape, DType dtype) { return device.allocate(shape, dtype); };
}

Allocator lasting_memory(Device device) {
  return [device](const Shape& shape, DType dtype) { return Array::empty(shape, dtype, device); };
}

Array make_panel(Executor& device, const Allocator& allocate, Index rows, Index cols, Index spare) {
  Array panel = allocate({round_up(rows, kTileOrder) + round_up(spare, kTileOrder), round_up(cols, 2)}, DType::float64);
  panel.shape[1] = cols;
  device.assign(panel.slice_rows(rows, panel.rows()), just(0.0));
  return panel;
}

TileLayout::TileLayout(Executor& device, const Allocator& allocate, TilePattern pattern)
    : pattern(std::move(pattern)),
      words(allocate({std::ssize(this->pattern.words())}, DType::int32)),
      index(this->pattern.index(words.as<int>())) {
  device.copy(ArrayView(this->pattern.words().data(), words.shape), words);
}

TileFactor::TileFactor(Executor& device, const Allocator& allocate, TilePattern pattern)
    : layout(device, allocate, std::move(pattern)),
      values(allocate(layout.values_shape(), DType::float64)),
      inverses(allocate({layout.index.side, kTileSize}, DType::float64)) {}

std::unique_ptr<TileAlgebra> make_tile_algebra(Call& call) {
  if (!call.device().device().is_gpu()) return make_cpu_tile_algebra(call);
  return std::unique_ptr<TileAlgebra>(
      gpu_function<decltype(headrace_cuda_tile_algebra)>("headrace_cuda_tile_algebra")(call));
}

}  // namespace hr::linalg
