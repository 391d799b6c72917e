// One device's loops over cells.
#pragma once

#include <memory>

#include "expr/program.h"
#include "moments/balance_job.h"
#include "moments/flow_job.h"
#include "moments/layout.h"
#include "runtime/executor.h"

namespace hr {
class Call;
}

namespace hr::moments {

/// Jobs point to the device's memory, but a GPU's flags are in pinned memory. As with an `Executor`, work is ordered,
/// may return early, and checks nothing.
class Engine : public Interface {
 public:
  virtual void regroup(const Regrouping& job) = 0;
  virtual void invert(const Inversion& job) = 0;
  virtual void project(const Projection& job) = 0;
  /// Waits for the answer.
  virtual Extremes extremes(const Table& row, Index cells, bool single) = 0;
  virtual void sweep(const Sweep& job) = 0;
  virtual void evolve(const Integration& job, const expr::Program& program) = 0;
};

/// The most working memory that `sweep` takes.
constexpr Index kSweepBytes = Index{160} << 10;
/// What `evolve` takes on a GPU, for each system.
constexpr Index course_bytes(const Closure& closure) { return 8 * (Course::kState + closure.moments); }

std::unique_ptr<Engine> make_engine(Call& call, Executor& device);
std::unique_ptr<Engine> make_cpu_engine(Call& call);
extern "C" Engine* headrace_cuda_moments(Call& call, Executor& device);
/// The bytes of machine code for a balance on cards of a capability such as 90. It needs no card.
extern "C" Index headrace_cuda_compile_balance(const Integration& job, const expr::Program& program, int capability);

template <int D, int P>
struct Family {
  static constexpr int kDims = D;
  static constexpr int kPoints = P;
};

/// `task(Family<D, P>())` for a closure that has the factored form.
template <class Task>
auto with_family(const Closure& closure, const Task& task) {
  if (closure.nodes == 2) return task(Family<1, 2>());
  if (closure.nodes == 3) return task(Family<1, 3>());
  if (closure.nodes == 4) return task(Family<2, 2>());
  if (closure.nodes == 9) return task(Family<2, 3>());
  return task(Family<3, 3>());
}

/// Of one inversion, roughly.
constexpr double operations_of(const Closure& closure) {
  return closure.wheeler ? 150.0 * closure.nodes * closure.nodes : 25.0 * closure.moments;
}

/// Of one right-hand side, roughly.
inline double operations_of(const Integration& job, const expr::Program& program) {
  const double values = job.closure.nodes * (job.formulas.aggregates ? job.closure.nodes : 1);
  return operations_of(job.closure) + values * (4.0 * job.closure.moments + 8.0 * program.steps());
}

}  // namespace hr::moments
