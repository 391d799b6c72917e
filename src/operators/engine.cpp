#include "operators/engine.h"

#include "runtime/gpu.h"

namespace hr::operators {

Bench::Bench(Call& call)
    : call(call),
      device(call.device()),
      dense(linalg::make_dense(call, device)),
      tiles(linalg::make_tile_algebra(call)),
      engine(device.device().is_gpu()
                 ? gpu_function<decltype(headrace_cuda_operators)>("headrace_cuda_operators")(call, *dense)
                 : make_cpu_engine(call).release()),
      working(linalg::working_memory(device)) {}

Array Bench::matrix(Index rows, Index cols) const {
  call.require_memory(8 * rows * cols);
  return device.allocate({rows, cols});
}

Array Bench::panel(Index rows, Index cols) const {
  call.require_memory(linalg::panel_bytes(rows, cols));
  return linalg::make_panel(device, working, rows, cols);
}

Array Bench::product(const ArrayView& a, const ArrayView& b) const {
  Array out = matrix(a.rows(), b.cols());
  dense->multiply(1, a, b, 0, out);
  return out;
}

std::vector<double> Bench::download(const ArrayView& array) const {
  std::vector<double> values(array.size());
  // A kernel that writes to pinned memory follows the one before it sooner than a transfer does.
  constexpr Index kFew = 1 << 14;
  if (device.link() == nullptr || array.size() > kFew) {
    device.copy(array, ArrayView(values.data(), array.shape));
    return values;
  }
  const Array pinned = device.link()->allocate_pinned(array.shape, DType::float64);
  device.assign(pinned, just(array));
  device.synchronize();
  std::copy_n(pinned.as<double>(), values.size(), values.begin());
  return values;
}

void Bench::mark() const { device.link()->mark(Link::Lane::compute, 0); }

std::vector<double> Bench::download_marked(const ArrayView& array) const {
  using Lane = Link::Lane;
  Link& link = *device.link();
  const Array pinned = link.allocate_pinned(array.shape, DType::float64);
  link.follow(Lane::download, Lane::compute, 0);
  link.transfer(Lane::download, array, pinned);
  link.mark(Lane::download, 0);
  link.wait(Lane::download, 0);
  return {pinned.as<double>(), pinned.as<double>() + pinned.size()};
}

}  // namespace hr::operators
