#include <atomic>

#include "linalg/eigh/cpu/block_jacobi.h"
#include "linalg/eigh/cpu/direct.h"
#include "linalg/eigh/engine_on.h"
#include "runtime/call.h"
#include "runtime/cpu/threads.h"

namespace hr::linalg::spectral {
namespace {

using cpu::Workspace;

/// `task(i, j)` over a matrix, in tiles that stay in L1 whichever way an array is laid out.
template <class Task>
void over_tiles(int rows, int cols, bool lower, const Task& task) {
  constexpr int kTile = 16;
  for (int top = 0; top < rows; top += kTile) {
    for (int left = 0; left < (lower ? top + 1 : cols); left += kTile) {
      for (int i = top; i < std::min(top + kTile, rows); ++i) {
        for (int j = left; j < std::min(left + kTile, lower ? i + 1 : cols); ++j) task(i, j);
      }
    }
  }
}

/// Sorts the pairs into the results. Vectors have their phases.
template <class T>
void store(const Problem<T>& problem, Index b, const Workspace<T>& work, const Scale<RealOf<T>>& scale,
           const Outcome<RealOf<T>>& outcome, int* order) {
  const int count = work.only_wanted ? problem.ranks.count : work.n;
  const Ranks ranks{work.only_wanted ? 0 : problem.ranks.first, problem.ranks.count, problem.ranks.descending};
  cpu::sort_places(work.values, count, order);
  const auto vector = [&](int slot) { return work.vectors + Index{order[ranks.rank(slot)]} * work.stride; };
  bool overflows = false;
  for (int slot = 0; slot < ranks.count; ++slot) {
    overflows |= is_infinite(problem.w[b * ranks.count + slot] = scale.undo(work.values[order[ranks.rank(slot)]]));
    if (problem.v != nullptr) fix_phase(vector(slot), work.n);
  }
  problem.report(b, outcome, overflows);
  if (problem.v == nullptr) return;
  over_tiles(ranks.count, work.n, false,
             [&, v = problem.vectors_of(b)](int slot, int i) { v[Index{i} * ranks.count + slot] = vector(slot)[i]; });
}

template <class T>
void store_not_finite(const Problem<T>& problem, Index b) {
  using R = RealOf<T>;
  std::fill_n(problem.w + b * problem.ranks.count, problem.ranks.count, not_a_number<R>());
  if (problem.v != nullptr) {
    std::fill_n(problem.vectors_of(b), Index{problem.n} * problem.ranks.count, T(not_a_number<R>()));
  }
  problem.report(b, Outcome<R>(static_cast<R>(EighStatus::not_finite), 0, not_a_number<R>()), false);
}

/// Without `problem`, it only counts the memory.
template <class Solver, class T>
void solve_large(Room& room, int n, bool vectors, const Problem<T>* problem, Index b, const Stop& stop) {
  using R = RealOf<T>;
  Solver solver(room, n, vectors);
  int* order = room.take<int>(n);
  if (problem == nullptr) return;

  const Square<T> a{solver.a, solver.stride};
  std::fill_n(a.data, Index{solver.stride} * solver.columns, number<T>(0));
  R largest = 0;
  bool finite = true;
  bool diagonal = true;
  over_tiles(n, n, true, [&, stack = problem->a](int i, int j) {
    const T element = a(i, j) = stack.hermitian(b, i, j);
    largest = max(largest, larger_part(element));
    finite &= abs(real(element)) <= R(Format<R>::kLargest) && abs(imag(element)) <= R(Format<R>::kLargest);
    diagonal &= i == j || larger_part(element) == 0;
  });
  if (!finite) {
    store_not_finite(*problem, b);
    return;
  }
  const Scale<R> scale(largest);
  over_tiles(n, n, true, [&](int i, int j) { a(i, j) = scale.apply(a(i, j)); });
  if (!diagonal) {
    const Outcome<R> outcome = solver.solve(*problem, stop);
    if (!stop()) store(*problem, b, solver, scale, outcome, order);
    return;
  }
  for (int j = 0; j < n; ++j) solver.values[j] = real(std::exchange(a(j, j), number<T>(1)));
  solver.vectors = a.data;
  store(*problem, b, solver, scale, Outcome<R>(), order);
}

class Backend {
 public:
  explicit Backend(Call& call) : call_(&call), threads_(call.host().threads()) { keep_blas_serial(); }

  Executor& executor() const { return call_->host(); }

  template <class T>
  Index solver_bytes(Index count, int n, bool jacobi, bool vectors) const {
    return workers<T>(count, n) * thread_bytes<T>(n, jacobi, vectors);
  }

  template <class T>
  void solve(const Problem<T>& problem) {
    const Index bytes = thread_bytes<T>(problem.n, problem.jacobi, problem.v != nullptr);
    const int parts = workers<T>(problem.count, problem.n);
    const Array memory = bytes > 0 ? executor().allocate_bytes(parts * bytes) : Array();
    if (problem.n > cpu::kLaneOrder) {
      deal(*call_, parts, problem.count, [&](int part, Index b, const Stop& stop) {
        Room room(memory.as<std::byte>() + part * bytes);
        large<T>(room, problem.n, problem.jacobi, problem.v != nullptr, &problem, b, stop);
      });
      return;
    }
    const cpu::Lanes<T> lanes = cpu::lanes<T>();
    const Index run = run_length<T>(problem.n);
    deal(*call_, parts, ceil_div(problem.count, run), [&](int part, Index k, const Stop& /*stop*/) {
      lanes.solve(problem, k * run, std::min((k + 1) * run, problem.count), memory.as<std::byte>() + part * bytes);
    });
  }

  /// By columns, C order is the transpose: out' = b' a'.
  template <class T>
  void multiply(const Product<T>& product) {
    const int n = product.n;
    deal(*call_, workers<T>(product.count, cpu::kLaneOrder + 1), product.count,
         [&](int /*part*/, Index b, const Stop& stop) {
           if (product.wanted != nullptr && product.wanted[b] == 0) return;
           constexpr int kPanel = 512;
           for (int top = 0; top < n && !stop(); top += kPanel) {
             cpu::gemm<T>(n, std::min(kPanel, n - top), n, 1, {&product.b.at(b, 0, 0), n, product.b.conjugated},
                          {&product.a.at(b, top, 0), n, product.a.conjugated}, 0, &product.out.at(b, top, 0), n);
           }
         });
  }

  template <class Task>
  void each(Index count, Index rows, Index cols, const Task& task) {
    const int threads = threads_for(threads_, 8 * static_cast<double>(count * rows * cols));
    parallel_ranges(threads, count * rows, [&](int /*part*/, Index begin, Index end) {
      const Task own = task;
      for (Index b = begin / rows, i = begin % rows; begin < end; ++begin) {
        for (int j = 0; j < cols; ++j) own(b, static_cast<int>(i), j);
        if (++i == rows) i = 0, ++b;
      }
    });
  }

  /// Shared out: tiny matrices are solved so fast that one thread's scan would hold many threads back.
  bool has_faults(const ArrayView& status) const {
    std::atomic<bool> found = false;
    const int threads = threads_for(threads_, static_cast<double>(status.size()));
    parallel_ranges(threads, status.size(),
                    [&, codes = status.as<std::int32_t>()](int /*part*/, Index begin, Index end) {
                      if (std::reduce(codes + begin, codes + end, 0, std::bit_or()) != 0) found = true;
                    });
    return found;
  }

 private:
  /// Of the matrices that a thread takes at a time.
  static constexpr int kRunElements = 1024;

  template <class T>
  static void large(Room& room, int n, bool jacobi, bool vectors, const Problem<T>* problem, Index b,
                    const Stop& stop) {
    (jacobi ? solve_large<cpu::BlockJacobi<T>, T> : solve_large<cpu::Direct<T>, T>)(room, n, vectors, problem, b, stop);
  }

  template <class T>
  static Index thread_bytes(int n, bool jacobi, bool vectors) {
    if (n <= cpu::kStackOrder) return 0;
    if (n <= cpu::kLaneOrder) return round_up(cpu::lanes<T>().bytes(n, jacobi && vectors), 64);
    Room room;
    large<T>(room, n, jacobi, vectors, nullptr, 0, {});
    return room.used();
  }

  template <class T>
  static Index run_length(int n) {
    return round_up(1 + kRunElements / (n * n), (n <= cpu::kStackOrder ? 2 : 1) * Index{cpu::lanes<T>().count});
  }

  template <class T>
  int workers(Index count, int n) const {
    const Index each = n <= cpu::kLaneOrder ? run_length<T>(n) : 1;
    return static_cast<int>(std::min<Index>(threads_, ceil_div(count, each)));
  }

  Call* call_;
  int threads_;
};

}  // namespace

std::unique_ptr<Engine> make_cpu_engine(Call& call) { return std::make_unique<EngineOn<Backend>>(Backend(call)); }

}  // namespace hr::linalg::spectral
