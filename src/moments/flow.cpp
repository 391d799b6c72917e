// Free transport through time. Each worker keeps a slab of the grid on its device from start to end.
#include <cmath>

#include "moments/closure.h"
#include "moments/crew.h"
#include "runtime/checks.h"
#include "runtime/team.h"

namespace hr::moments {
namespace {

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
        slab_(crew.slab(worker)) {
    const Index edge_planes = crew.is_alone() ? 0 : stages_;
    call.require_memory(2 * (slab_.planes() + edge_planes) * domain.plane_bytes() + 2 * kSweepBytes,
                        ", or list more devices");
    for (Array& state : states_) state = domain.allocate(call.device(), slab_.planes());
    notes_ = call.device().allocate({std::max(kClockWords, Index{Tally::kSize})});
    domain.load(call, slab_, states_[0]);
    if (!crew.is_alone()) crew.exchange_halos(call, worker, states_[0], [] {});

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
    Tally seen = tally_of(look);
    crew.merge(call, worker, {&seen, 1});
    clock_.observe(seen, 0);
  }

  const Clock& clock() const { return clock_; }

  void advance_to(double time, double last_time) {
    constexpr Index kTicks = 1000;
    ++clock_.outputs;
    for (clock_.aim(time); clock_.step > 0;) {
      if (crew_.is_alone()) {
        run_ahead();
      } else {
        step_together();
      }
      call_.report("time", static_cast<Index>(kTicks * (clock_.t / last_time)), kTicks);
    }
  }

  void write(const Field& out) {
    if (slab_.count == 0) return;
    write_cells(call_, domain_.planes_of(states_[current_], slab_.before, slab_.count), out, domain_.first_cell(slab_));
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
    if (slab_.count == 0) return {};
    job.tally = notes_.as<Tally>();
    engine_->sweep(job);
    Tally own;
    call_.copy(notes_.slice_rows(0, Tally::kSize), ArrayView(own.values, {Tally::kSize}));
    return own;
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
    std::vector<Sweep> jobs;
    std::vector<Tally> tallies;
    for (int k = 0; k < domain_.axes(); ++k, current_ = 1 - current_) {
      Sweep& job = jobs.emplace_back(sweep(clock_.steps, k, current_));
      job.step = clock_.step;
      tallies.push_back(job.axis == 0 ? across_slabs(job) : tally_of(job));
    }
    crew_.merge(call_, worker_, tallies);
    for (std::size_t k = 0; k < jobs.size(); ++k) clock_.record(tallies[k], jobs[k].axis, jobs[k].ends_step);
  }

  /// The planes that need no halo go while the halos travel, unless the slab is too thin to repay two more sweeps.
  Tally across_slabs(const Sweep& whole) {
    constexpr Index kLeastHalos = 16;
    const Index rim = stages_;
    const bool splits = whole.count >= kLeastHalos * rim;
    Tally tally;
    const auto add_planes = [&](Index first, Index count) {
      Sweep part = whole;
      part.begin += first;
      part.count = count;
      tally.merge(tally_of(part));
    };
    crew_.exchange_halos(call_, worker_, states_[current_], [&] {
      if (splits) add_planes(rim, whole.count - 2 * rim);
    });
    add_planes(0, splits ? rim : whole.count);
    if (splits) add_planes(whole.count - rim, rim);
    return tally;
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

void require_same_run(Ranks& ranks, const ArrayView& m, std::span<const double> times, const GridOptions& grid,
                      const FlowOptions& options) {
  if (ranks.size() == 1) return;
  std::string boundary;
  for (const Boundary& ends : grid.boundary) boundary += text_of(ends.periodic, ends.left, ends.right);
  ranks.require_same({{"the precision of m, or its shape off the first axis of cells",
                       text_of(name_of(m.dtype), m.shape[0], std::span(m.shape.begin() + 2, m.shape.end()))},
                      {"times", text_of(times)},
                      {"dx", text_of(grid.dx)},
                      {"boundary", boundary},
                      {"dt or cfl", text_of(options.dt.value_or(0), options.cfl)},
                      {"scheme or project", text_of(static_cast<int>(options.scheme), options.project)},
                      {"speed_limit, max_skewness or min_mass",
                       text_of(options.speed_limit, grid.max_skewness, grid.min_mass.value_or(-1))},
                      {"max_steps or errors", text_of(options.max_steps.value_or(-1), static_cast<int>(grid.errors))}});
}

Flow run(Call& call, Ranks& ranks, const ArrayView& m, std::span<const double> times, const GridOptions& grid,
         const FlowOptions& options) {
  Domain domain(call, m, grid);
  require_times(call, times, 0);
  require_options(call, options);
  require_same_run(ranks, m, times, grid, options);
  const std::vector<Index> starts = ranks.starts(m.shape[1]);
  domain.lie_within(starts[ranks.rank()], starts.back());
  // Without a fixed step, as many are expected as it takes to cross the grid. That is all that "auto" needs.
  const double last_time = times.empty() ? 0 : times.back();
  const double steps = std::min(options.dt ? last_time / *options.dt : static_cast<double>(domain.planes()),
                                static_cast<double>(options.max_steps.value_or(1'000'000)));
  ranks.place(call, {m}, 200 * ranks.maximum_of(static_cast<double>(m.size() * domain.axes())) * steps);
  if (ranks.size() > 1 && call.team().size() > 1) call.fail("device lists several; among ranks, each takes one.");

  Flow result{{times.begin(), times.end()}, call.result(joined({std::ssize(times)}, m.shape), m.dtype, m.device)};
  if (times.empty() || domain.planes() * domain.plane_cells() == 0) return result;
  const int halo = stages_of(options.scheme);
  const std::unique_ptr<Crew> crew =
      ranks.size() > 1 ? crew_of_ranks(ranks, starts, domain, halo) : crew_of_workers(call.team(), domain, halo);
  Clock clock;
  const auto step = [&](int worker, Call& own) {
    if (worker >= crew->workers()) return;
    Stepper stepper(own, worker, *crew, domain, options);
    for (Index k = 0; k < std::ssize(times); ++k) {
      stepper.advance_to(times[k], last_time);
      stepper.write(Field::of_rows(part_of(result.moments, k)));
      if (worker == 0) result.times[k] = stepper.clock().t;
    }
    if (worker == 0) clock = stepper.clock();
  };
  if (ranks.size() == 1) {
    plan_all({[&] { domain.survey(call); }, [&] { call.team().run(step); }});
  } else {  // A rank that lacks memory must not go on to the next collective step.
    domain.survey(call, ranks);
    step(0, call);
  }
  call.synchronize();

  if (clock.faulted && domain.raises()) {
    if (clock.steps == 0 && m.size() > 0) refuse_invalid(call, domain.moments(), domain.closure());
    ranks.meet();  // Another may have the cell to blame.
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

}  // namespace

Flow flow(const ArrayView& m, std::span<const double> times, const GridOptions& grid, const FlowOptions& options,
          const Context& context) {
  Ranks ranks("moments.flow", options.comm, context);
  Call call("moments.flow", ranks.context());
  Flow result;
  ranks.run([&] { result = run(call, ranks, m, times, grid, options); });
  return result;
}

}  // namespace hr::moments
