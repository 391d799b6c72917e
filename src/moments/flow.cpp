// Free transport through time. Each worker keeps a slab of the grid on its device from start to end.
#include <cmath>

#include "moments/closure.h"
#include "moments/domain.h"
#include "runtime/checks.h"
#include "runtime/team.h"

namespace hr::moments {
namespace {

/// Where the workers of a run meet, on the host.
class Crew {
 public:
  /// Each slab is at least as thick as a halo, or else one worker takes all.
  Crew(Team& team, Index planes) : team_(team), starts_{0, planes} {
    if (planes >= kMaxStages * team.size()) {
      starts_ = team.split(planes - kMaxStages * team.size());
      for (int worker = 0; worker <= team.size(); ++worker) starts_[worker] += kMaxStages * worker;
    }
    tallies_.resize(size());
  }

  int size() const { return static_cast<int>(starts_.size()) - 1; }
  Index first(int worker) const { return starts_[worker]; }
  Index count(int worker) const { return starts_[worker + 1] - starts_[worker]; }
  /// A worker's first planes, or its last.
  const Array& edge(int worker, int side) const { return edges_[(worker + size()) % size() * 2 + side]; }
  void allocate_edges(const Shape& shape, DType dtype) {
    for (int k = 0; k < 2 * size(); ++k) edges_.push_back(Array::empty(shape, dtype));
  }

  void meet(Call& call) {
    Index round = 0;
    team_.announce([&] { round = arrivals_++ / size(); });
    team_.await(call, [&] { return arrivals_ >= (round + 1) * size(); });
  }

  /// Of all workers' tallies.
  Tally sum(Call& call, int worker, const Tally& own) {
    tallies_[worker] = own;
    meet(call);
    Tally all;
    for (const Tally& tally : tallies_) all.merge(tally);
    meet(call);
    return all;
  }

 private:
  Team& team_;
  std::vector<Index> starts_;
  std::vector<Tally> tallies_;
  std::vector<Array> edges_;
  Index arrivals_ = 0;
};

/// One worker's part of a run. All workers take the same decisions, from the same tallies.
class Stepper {
 public:
  Stepper(Call& call, int worker, Crew& crew, const Domain& domain, const FlowOptions& options)
      : call_(call),
        worker_(worker),
        crew_(crew),
        domain_(domain),
        options_(options),
        stages_(stages_of(options.scheme)),
        slab_(domain.slab(crew.first(worker), crew.count(worker), stages_)) {
    const Index edge_planes = crew.size() > 1 ? stages_ : 0;
    call.require_memory(2 * (slab_.planes() + edge_planes) * domain.plane_bytes() + 2 * kSweepBytes,
                        ", or list more devices");
    for (Array& state : states_) state = domain.allocate(call.device(), slab_.planes());
    notes_ = call.device().allocate({std::max(kClockWords, Index{Tally::kSize})});
    domain.load(call, slab_, states_[0]);

    clock_ = {.fixed_step = options.dt.value_or(0),
              .cfl = options.cfl,
              .stages = stages_,
              .speed_limit = options.speed_limit,
              .max_steps = options.max_steps.value_or(std::numeric_limits<Index>::max()),
              .tolerates_faults = !domain.raises()};
    for (int axis = 0; axis < domain.axes(); ++axis) {
      clock_.over_dx[axis] = 1 / domain.dx(axis);
      clock_.inflow_speed[axis] = domain.inflow_speed(axis);
    }
    // A stage of no length, which writes nothing, finds the fastest node and any invalid cell.
    Sweep look = domain.sweep(0, slab_, Field::of_rows(states_[0]).table(), {});
    look.base = Base::moments;
    look.speed_limit = options.speed_limit;
    look.timed_directions = domain.axes();
    clock_.observe(tally_of(look), 0);
  }

  const Clock& clock() const { return clock_; }

  void advance_to(double time, double last_time) {
    constexpr Index kTicks = 1000;
    ++clock_.outputs;
    for (clock_.aim(time); clock_.step > 0;) {
      if (crew_.size() == 1) {
        run_ahead();
      } else {
        step_together();
      }
      call_.report("time", static_cast<Index>(kTicks * (clock_.t / last_time)), kTicks);
    }
  }

  void write(const Field& out) {
    write_cells(call_, domain_.planes_of(states_[current_], slab_.before, slab_.count), out,
                slab_.first * domain_.plane_cells());
  }

 private:
  static constexpr Index kClockWords = sizeof(Clock) / sizeof(double);

  /// Sweep k of a step. The order of the axes is reversed every step.
  Sweep sweep(Index step, int k, int from) const {
    const int axis = step % 2 == 0 ? k : domain_.axes() - 1 - k;
    Sweep job =
        domain_.sweep(axis, slab_, Field::of_rows(states_[from]).table(), Field::of_rows(states_[1 - from]).table());
    job.stages = stages_;
    job.base = options_.project ? Base::realized : Base::moments;
    job.speed_limit = options_.speed_limit;
    job.ends_step = k == domain_.axes() - 1;
    job.timed_directions = job.ends_step && !options_.dt ? domain_.axes() : 0;
    return job;
  }

  Tally tally_of(Sweep job) {
    job.tally = notes_.as<Tally>();
    engine_->sweep(job);
    Tally own;
    call_.copy(notes_.slice_rows(0, Tally::kSize), ArrayView(own.values, {Tally::kSize}));
    return crew_.sum(call_, worker_, own);
  }

  /// Queues about as many steps as remain. The device keeps the clock, and skips any that prove too many.
  void run_ahead() {
    constexpr double kSecondsBetweenPolls = 0.02;
    constexpr double kOperationsOfAStage = 2000;
    constexpr double kMostSteps = 256;
    const double operations =
        kOperationsOfAStage * stages_ * domain_.axes() * static_cast<double>(domain_.moments().cells());
    const double affordable = kSecondsBetweenPolls * call_.device().flops_per_second() / operations;
    const double steps = std::min({std::ceil((clock_.end - clock_.t) / clock_.step), std::ceil(affordable), kMostSteps,
                                   static_cast<double>(clock_.max_steps - clock_.steps)});

    const Index first = clock_.steps;
    const ArrayView on_host(reinterpret_cast<double*>(&clock_), {kClockWords});
    const ArrayView on_device = notes_.slice_rows(0, kClockWords);
    call_.copy(on_host, on_device);
    int from = current_;
    for (Index step = first; step < first + static_cast<Index>(steps); ++step) {
      for (int k = 0; k < domain_.axes(); ++k, from = 1 - from) {
        Sweep job = sweep(step, k, from);
        job.clock = on_device.as<Clock>();
        engine_->sweep(job);
      }
    }
    call_.copy(on_device, on_host);
    current_ = static_cast<int>((current_ + (clock_.steps - first) * domain_.axes()) % 2);
  }

  void step_together() {
    const Index step = clock_.steps;
    for (int k = 0; k < domain_.axes(); ++k, current_ = 1 - current_) {
      Sweep job = sweep(step, k, current_);
      job.step = clock_.step;
      if (job.axis == 0) exchange_halos();
      clock_.record(tally_of(job), job.axis, job.ends_step);
    }
  }

  /// The next meeting comes before any edge is written again.
  void exchange_halos() {
    const auto planes = [&](Index first) { return domain_.planes_of(states_[current_], first, stages_); };
    const Index end = slab_.before + slab_.count;
    call_.copy(planes(slab_.before), crew_.edge(worker_, 0));
    call_.copy(planes(end - stages_), crew_.edge(worker_, 1));
    crew_.meet(call_);
    if (slab_.before > 0) call_.copy(crew_.edge(worker_ - 1, 1), planes(0));
    if (slab_.after > 0) call_.copy(crew_.edge(worker_ + 1, 0), planes(end));
  }

  Call& call_;
  int worker_;
  Crew& crew_;
  const Domain& domain_;
  const FlowOptions& options_;
  int stages_;
  Slab slab_;
  std::unique_ptr<Engine> engine_ = make_engine(call_, call_.device());
  std::array<Array, 2> states_;
  int current_ = 0;
  Array notes_;  // The clock, or a tally.
  Clock clock_;
};

void require_options(const Call& call, const FlowOptions& options) {
  require_positive(call, "dt", options.dt.value_or(1));
  if (!(options.cfl > 0 && options.cfl <= 0.9))
    call.fail("cfl is {}; it must be above 0 and at most 0.9.", options.cfl);
  if (!(options.speed_limit > 0)) call.fail("speed_limit is {}; it must be positive.", options.speed_limit);
  if (options.scheme == Scheme::rk23) call.fail("scheme is rk23, which is for evolve; use euler, ssprk2 or ssprk3.");
  if (options.max_steps.value_or(0) < 0) call.fail("max_steps is {}; it must be zero or more.", *options.max_steps);
}

}  // namespace

Flow flow(const ArrayView& m, std::span<const double> times, const GridOptions& grid, const FlowOptions& options,
          const Context& context) {
  Call call("moments.flow", context);
  Domain domain(call, m, grid);
  require_times(call, times, 0);
  require_options(call, options);
  // Without a fixed step, as many are expected as it takes to cross the grid. That is all that "auto" needs.
  const double last_time = times.empty() ? 0 : times.back();
  const double steps = std::min(options.dt ? last_time / *options.dt : static_cast<double>(m.shape[1]),
                                static_cast<double>(options.max_steps.value_or(1'000'000)));
  call.place({m}, 200 * static_cast<double>(m.size() * domain.axes()) * steps);

  Flow result{{times.begin(), times.end()}, call.result(joined({std::ssize(times)}, m.shape), m.dtype, m.device)};
  if (result.moments.size() == 0) return result;
  Crew crew(call.team(), domain.planes());
  if (crew.size() > 1) crew.allocate_edges({m.shape[0], stages_of(options.scheme) * domain.plane_cells()}, m.dtype);
  Clock clock;
  const auto step = [&](int worker, Call& own) {
    if (worker >= crew.size()) return;
    Stepper stepper(own, worker, crew, domain, options);
    for (Index k = 0; k < std::ssize(times); ++k) {
      stepper.advance_to(times[k], last_time);
      stepper.write(Field::of_rows(part_of(result.moments, k)));
      if (worker == 0) result.times[k] = stepper.clock().t;
    }
    if (worker == 0) clock = stepper.clock();
  };
  plan_all({[&] { domain.survey(call); }, [&] { call.team().run(step); }});
  call.synchronize();

  if (clock.faulted && domain.raises()) {
    if (clock.steps == 0) refuse_invalid(call, domain.moments(), domain.closure());
    call.fail<NumericalError>("the moments left the range of {} by t = {}; change the units, or set max_skewness.",
                              name_of(m.dtype), clock.t);
  }
  if (clock.stalled) {
    call.fail<NumericalError>(
        "by t = {} the step has shrunk to nothing, after nodes that outrun every particle; set "
        "speed_limit to the largest physical speed, or max_skewness to about 30.",
        clock.t);
  }
  result.steps = clock.steps;
  result.dt = clock.full_step;
  result.clipped = clock.clipped;
  result.inflation = clock.inflation;
  result.clipped_by_step = clock.clipped_by_step;
  return result;
}

}  // namespace hr::moments
