// A system in each lane, with its whole course in the cache. A lane whose system has ended takes the next one.
#include "moments/course.h"
#include "runtime/cpu/dealing.h"
#include "runtime/cpu/simd.h"
#include "runtime/cpu/threads.h"
#include "runtime/row_queue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "moments/cpu/balances.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "moments/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::moments::HWY_NAMESPACE {

#include "moments/balance_math-inl.h"
#include "moments/step_math-inl.h"

using V = Wide<double>;
constexpr int kMaxFields = Course::kState + 2 * kMaxGaussNodes;

class Law {
 public:
  explicit Law(const expr::Program& program) : program_(program), registers_(program.registers() * V::kLanes) {}

  double& at(int variable, int lane) { return registers_[variable * V::kLanes + lane]; }
  HWY_INLINE void set(int variable, V value) { value.store(&at(variable, 0)); }
  template <int Stage>
  HWY_INLINE void run() {
    program_.run(Stage, registers_.data(), V::kLanes);
  }
  template <int K>
  HWY_INLINE V output() {
    return V::load(&at(program_.output(K), 0));
  }

 private:
  const expr::Program& program_;
  std::vector<double> registers_;
};

/// Steps until some lane needs attention, or for so many attempts. `lanes` has each field's lanes side by side.
template <class Equations>
HWY_NOINLINE void advance(const Integration& job, Law& law, double* lanes, int attempts) {
  const int fields = Course::kState + Equations::count(job.closure);
  V course[Course::kState + Equations::kCapacity];
  for (int field = 0; field < fields; ++field) course[field] = V::load(lanes + field * V::kLanes);
  for (int k = 0; k < attempts && !any(needs_attention(course)); ++k) {
    attempt<Equations>(job, job.closure, job.formulas, law, course);
  }
  for (int field = 0; field < fields; ++field) course[field].store(lanes + field * V::kLanes);
}

using Advance = void (*)(const Integration&, Law&, double*, int);

Advance advance_for(const Closure& closure) {
  if (closure.wheeler) return advance<GaussEquations<V, kMaxGaussNodes, false>>;
  if (closure.nodes == 2) return advance<FactoredEquations<V, 1, 2>>;
  if (closure.nodes == 3) return advance<FactoredEquations<V, 1, 3>>;
  return closure.nodes == 4 ? advance<FactoredEquations<V, 2, 2>> : advance<FactoredEquations<V, 2, 3>>;
}

/// One thread's lanes.
class Runner {
 public:
  Runner(const Integration& job, const expr::Program& program, RowQueue& queue)
      : job_(job),
        law_(program),
        queue_(queue),
        fields_(Course::kState + job.closure.moments),
        attempts_(1 + static_cast<int>(kOperationsBetweenPolls / operations_of(job, program))) {
    std::fill_n(systems_, V::kLanes, kIdle);
  }

  void run(const hr::Stop& stop) {
    const Advance advance = advance_for(job_.closure);
    while (!stop()) {
      fresh_ = false;
      for (int lane = 0; lane < V::kLanes; ++lane) attend(lane);
      const auto busy = std::ranges::find_if(systems_, [](Index system) { return system != kIdle; }) - systems_;
      if (busy == V::kLanes) return;
      for (int lane = 0; lane < V::kLanes; ++lane) {
        if (systems_[lane] == kIdle) mirror(static_cast<int>(busy), lane);
      }
      if (fresh_) law_.run<Formulas::kOfSystem>();
      advance(job_, law_, lanes_, attempts_);
    }
  }

 private:
  static constexpr double kOperationsBetweenPolls = 1e5;
  static constexpr Index kIdle = -1;

  double& at(int field, int lane) { return lanes_[field * V::kLanes + lane]; }

  void attend(int lane) {
    Index& system = systems_[lane];
    if (system != kIdle && at(Course::kTime, lane) < at(Course::kTarget, lane) && at(Course::kStop, lane) == 0) return;
    double course[kMaxFields];
    for (int field = 0; field < fields_; ++field) course[field] = at(field, lane);
    while (system == kIdle || !cell::attend(job_, job_.closure.moments, system, course)) {
      system = take();
      if (system == kIdle) return;
      cell::set_out(job_, job_.closure.moments, system, course);
      for (int k = 0; k < job_.formulas.parameters; ++k)
        law_.at(Formulas::kParameters + k, lane) = job_.parameters[k][system];
      fresh_ = true;
    }
    for (int field = 0; field < fields_; ++field) at(field, lane) = course[field];
  }

  /// Systems are taken a cache line of results at a time.
  Index take() {
    constexpr Index kBatch = 8;
    if (!taken_) taken_ = queue_.take(kBatch);
    if (!taken_) return kIdle;
    --taken_.count;
    return taken_.first++;
  }

  /// An idle lane repeats a busy one, so that it never asks for attention by itself.
  void mirror(int busy, int lane) {
    for (int field = 0; field < fields_; ++field) at(field, lane) = at(field, busy);
    for (int k = 0; k < job_.formulas.parameters; ++k) {
      law_.at(Formulas::kParameters + k, lane) = law_.at(Formulas::kParameters + k, busy);
    }
    fresh_ = true;
  }

  const Integration& job_;
  Law law_;
  RowQueue& queue_;
  int fields_;
  int attempts_;
  RowQueue::Portion taken_;  // And not yet begun.
  bool fresh_ = false;
  Index systems_[V::kLanes] = {};
  double lanes_[kMaxFields * V::kLanes] = {};
};

/// Rates alone. All lanes end together, so a vector of neighbors is set out and written a row at a time.
class Rates {
 public:
  Rates(const Integration& job, const expr::Program& program, RowQueue& queue)
      : job_(job), law_(program), queue_(queue) {}

  void run(const hr::Stop& stop) {
    constexpr int kBatch = 64;
    while (!stop()) {
      const RowQueue::Portion batch = queue_.take(kBatch);
      if (!batch) return;
      for (Index first = batch.first; first < batch.end(); first += V::kLanes) run_vector(first, batch.end() - first);
    }
  }

 private:
  double* field(int place) { return lanes_ + place * V::kLanes; }

  void run_vector(Index first, Index count) {
    for (int k = 0; k < job_.formulas.parameters; ++k) {
      law_.set(Formulas::kParameters + k, load(job_.parameters[k], first, count));
    }
    law_.run<Formulas::kOfSystem>();
    V(job_.start).store(field(Course::kTime));
    V(cell::never()).store(field(Course::kTarget));
    V(Course::kAnyAtoms).store(field(Course::kAtoms));
    V poison(0);
    for (int a = 0; a < job_.closure.moments; ++a) {
      const V moment = load(job_.m, a * job_.m_pitch + first, count);
      moment.store(field(Course::kState + a));
      poison = poison + probe(&moment, 1);
    }
    const V floor(std::max(job_.closure.min_mass, kLeastMass<double>));
    const MaskOf<V> sound = -floor <= V::load(field(Course::kState)) + poison;

    advance_for(job_.closure)(job_, law_, lanes_, 1);

    for (int a = 0; a < job_.closure.moments; ++a) {
      const V rate = select(sound, V::load(field(Course::kState + a)), not_a_number<V>());
      if (any(opposite(abs(rate) <= V(job_.m.single ? kLargest<float> : kLargest<double>)))) *job_.flag = 1;
      if (job_.m.single) {
        store_lanes(rate, job_.final.row<float>(a) + first, count);
      } else {
        store_lanes(rate, job_.final.row<double>(a) + first, count);
      }
    }
  }

  /// Lanes past `count` repeat the last number, so they raise no flag of their own.
  static HWY_INLINE V load(const Numbers& numbers, Index first, Index count) {
    if (numbers.data == nullptr) return V(numbers.constant);
    if (!numbers.single && count >= V::kLanes) return V::load(static_cast<const double*>(numbers.data) + first);
    double lanes[V::kLanes];
    for (int lane = 0; lane < V::kLanes; ++lane) lanes[lane] = numbers[first + std::min<Index>(lane, count - 1)];
    return V::load(lanes);
  }

  const Integration& job_;
  Law law_;
  RowQueue& queue_;
  double lanes_[kMaxFields * V::kLanes] = {};
};

void run_systems(const Integration& job, const expr::Program& program, RowQueue& queue, const hr::Stop& stop) {
  job.rate_only ? Rates(job, program, queue).run(stop) : Runner(job, program, queue).run(stop);
}

}  // namespace hr::moments::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::moments {

HWY_EXPORT(run_systems);

void CpuEngine::evolve(const Integration& job, const expr::Program& program) {
  const auto threads =
      static_cast<int>(std::min<Index>(call_.host().threads(), ceil_div(job.systems, job.rate_only ? 1024 : 8)));
  std::vector<int> flags(threads);
  RowQueue queue(0, job.systems);
  deal(call_, threads, threads, [&](int /*part*/, Index k, const hr::Stop& stop) {
    Integration own = job;
    own.flag = &flags[k];
    HWY_DYNAMIC_DISPATCH(run_systems)(own, program, queue, stop);
  });
  if (job.flag != nullptr && std::ranges::max(flags) != 0) *job.flag = 1;
}

}  // namespace hr::moments
#endif
