#include "linalg/eigh/cuda/solver.h"

#include <algorithm>

#include "linalg/eigh/cuda/stages.h"
#include "runtime/room.h"

namespace hr::linalg::spectral::cuda {
namespace {

template <class T>
Staged<T> take_staged(Room& room, Index count, int n, int stride, int columns) {
  using R = RealOf<T>;
  return {count,
          n,
          stride,
          columns,
          room.take<T>(count * stride * columns),
          room.take<R>(count * n),
          room.take<Note<R>>(count)};
}

/// Reduce to a tridiagonal T, solve that, and apply the reflectors to its vectors.
template <class T>
class Direct {
 public:
  using R = RealOf<T>;

  Direct(Room& room, Index count, int n, bool vectors, bool hopper)
      : hopper_(hopper), streamed_(kIsComplex<T> ? n : std::max(0, n - on_chip_order<R>(hopper))) {
    const int stride = static_cast<int>(round_up(n, 8));
    const Staged<T> staged = take_staged<T>(room, count, n, stride, n);
    const Index values = count * n;
    reduced_ = {staged, room.take<R>(values), room.take<T>(values)};
    const Spectrum<R> spectrum{staged.values,
                               reduced_.e,
                               room.take<R>(values),
                               room.take<R>(values),
                               room.take<Source<R>>(values),
                               room.take<Target<R>>(values)};
    halving_ = {count, n, stride, staged.notes, spectrum, room.take<std::byte>(count * merge_scratch<R>(n))};
    order_ = room.take<int>(values);
    // The reduction's scratch, and later two matrices.
    spare_ =
        room.take<T>(count * std::max({vectors ? 2 * staged.size() : 0, streamed_ > 0 ? streamed_scratch<T>(stride) : 0,
                                       on_chip_spill<R>(n - streamed_)}));
  }

  void run(Queue queue, const Problem<T>& problem) const {
    const Staged<T>& staged = reduced_.staged;
    const Index all = staged.count * staged.size();
    stage(queue, problem, staged);
    if (streamed_ > 0) reduce_streamed(queue, reduced_, streamed_, spare_, hopper_);
    if constexpr (!kIsComplex<T>) reduce_on_chip(queue, reduced_, streamed_, spare_);

    R* vectors = problem.v != nullptr ? reinterpret_cast<R*>(spare_) : nullptr;
    R* other = problem.v != nullptr ? vectors + all : nullptr;
    const int leaf = leaf_order(problem.n, kLargestLeaf);
    solve_leaves(queue, halving_, leaf, vectors);
    for (int half = leaf; half < problem.n; half *= 2) {
      merge(queue, halving_, half, vectors, other);
      std::swap(vectors, other);
    }
    sort_values(queue, problem, staged, order_);
    if (problem.v == nullptr) return;

    const auto finish = [&](T* own, T* free) {
      transform_back(queue, reduced_, order_, problem.ranks.count, own, free);
      store_vectors(queue, problem, staged, own, order_);
    };
    if constexpr (kIsComplex<T>) {
      widen(queue, staged, vectors, spare_ + all);
      finish(spare_ + all, spare_);
    } else {
      finish(vectors, other);
    }
  }

 private:
  bool hopper_;
  int streamed_;  // The columns that are reduced before the rest fits on chip.
  Reduced<T> reduced_;
  Halving<R> halving_;
  int* order_;
  T* spare_;
};

template <class T>
class Jacobi {
 public:
  Jacobi(Room& room, Index count, int n, bool vectors, bool /*hopper*/) {
    const int order = static_cast<int>(round_up(n, kTile));
    staged_ = take_staged<T>(room, count, n, order, order);
    vectors_ = vectors ? room.take<T>(count * staged_.size()) : nullptr;
    turned_ = room.take<T>(count * order * kTile);
    moved_ = room.take<int>(count * order / kTile);
    order_ = room.take<int>(count * n);
  }

  void run(Queue queue, const Problem<T>& problem) const {
    stage(queue, problem, staged_);
    iterate_jacobi(queue, problem, staged_, vectors_, turned_, moved_);
    sort_values(queue, problem, staged_, order_);
    if (problem.v != nullptr) store_vectors(queue, problem, staged_, vectors_, order_);
  }

 private:
  Staged<T> staged_;
  T *vectors_, *turned_;
  int *moved_, *order_;
};

template <class Method>
Index bytes_of(Index count, int n, bool vectors, bool hopper) {
  Room room;
  [[maybe_unused]] const Method method(room, count, n, vectors, hopper);
  return room.used();
}

template <class Method, class T>
void run(hr::cuda::CudaExecutor& gpu, const Problem<T>& problem) {
  const bool vectors = problem.v != nullptr;
  const Array memory = gpu.allocate_bytes(bytes_of<Method>(problem.count, problem.n, vectors, gpu.is_hopper()));
  Room room(memory.data);
  Method(room, problem.count, problem.n, vectors, gpu.is_hopper()).run(gpu.queue(), problem);
}

}  // namespace

template <class T>
Index solver_bytes(const hr::cuda::CudaExecutor& gpu, Index count, int n, bool jacobi, bool vectors) {
  if (n <= (jacobi ? kCrewOrder : kRowOrder<T>)) return 0;
  return (jacobi ? bytes_of<Jacobi<T>> : bytes_of<Direct<T>>)(count, n, vectors, gpu.is_hopper());
}

template <class T>
void solve(hr::cuda::CudaExecutor& gpu, const Problem<T>& problem) {
  if (problem.jacobi) {
    problem.n <= kCrewOrder ? solve_in_crews(gpu.queue(), problem) : run<Jacobi<T>>(gpu, problem);
  } else if (problem.n <= kThreadOrder<T>) {
    solve_in_threads(gpu.queue(), problem);
  } else if (problem.n <= kRowOrder<T>) {
    solve_in_rows(gpu.queue(), problem);
  } else {
    run<Direct<T>>(gpu, problem);
  }
}

#define HR_INSTANTIATE(T)                                                                \
  template Index solver_bytes<T>(const hr::cuda::CudaExecutor&, Index, int, bool, bool); \
  template void solve(hr::cuda::CudaExecutor&, const Problem<T>&);
HR_FOR_ALL_TYPES(HR_INSTANTIATE)

}  // namespace hr::linalg::spectral::cuda
