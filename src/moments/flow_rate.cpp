// dm/dt of a grid, in place where the arrays allow, and otherwise a slab at a time.
#include <atomic>

#include "moments/closure.h"
#include "moments/domain.h"
#include "runtime/team.h"

namespace hr::moments {
namespace {

/// Says whether any of the rates is not finite.
bool add_rates(Call& call, const Domain& domain, const Slab& slab, const Table& from, const Table& to) {
  const std::unique_ptr<Engine> engine = make_engine(call, call.device());
  const Array tally = call.device().allocate({Tally::kSize});
  for (int axis = 0; axis < domain.axes(); ++axis) {
    Sweep job = domain.sweep(axis, slab, from, to);
    job.base = axis == 0 ? Base::nothing : Base::output;
    job.step = 1;
    job.speed_limit = std::numeric_limits<double>::infinity();
    job.tally = tally.as<Tally>();
    engine->sweep(job);
  }
  Tally last;
  call.copy(tally, ArrayView(last.values, tally.shape));
  return last.values[Tally::kFaults] > 0;
}

bool run_planes(Call& call, const Domain& domain, const Field& out, Index first, Index count) {
  const Field& m = domain.moments();
  Executor& device = call.device();
  if (m.is_table_on(device.device())) {
    call.require_memory(kSweepBytes);
    return add_rates(call, domain, {first, count, first, domain.planes() - first - count}, m.table(), out.table());
  }
  // Half of what is left over is for the copies.
  constexpr Index kHalos = 2;
  constexpr Index kThickEnough = 8;
  const Index plane_bytes = 2 * domain.plane_bytes();
  call.require_memory(kSweepBytes + 2 * (1 + kHalos) * plane_bytes);
  const Index most = std::min({count, (device.available() - kSweepBytes) / 2 / plane_bytes - kHalos,
                               std::max(kThickEnough, block_bytes(call, device) / plane_bytes)});
  const Array from = domain.allocate(device, most + kHalos);
  const Array to = domain.allocate(device, most + kHalos);
  bool faulted = false;
  for (Index done = 0; done < count; done += most) {
    const Slab slab = domain.slab(first + done, std::min(most, count - done), 1);
    domain.load(call, slab, from);
    faulted |= add_rates(call, domain, slab, Field::of_rows(from).table(), Field::of_rows(to).table());
    write_cells(call, domain.planes_of(to, slab.before, slab.count), out, slab.first * domain.plane_cells());
    call.report("planes", done + slab.count, count);
  }
  return faulted;
}

}  // namespace

Array flow_rhs(const ArrayView& m, const GridOptions& grid, const Context& context) {
  Call call("moments.flow_rhs", context);
  Domain domain(call, m, grid);
  call.place({m}, 0);
  Array out = call.result(m.shape, m.dtype, m.device);
  if (out.size() == 0) return out;
  std::atomic<bool> faulted = false;
  const auto share = [&](int /*worker*/, Call& worker, Index first, Index count) {
    if (run_planes(worker, domain, Field::of_rows(out), first, count)) faulted = true;
  };
  plan_all({[&] { domain.survey(call); }, [&] { call.team().over_rows(domain.planes(), share); }});
  call.synchronize();
  if (faulted && domain.raises()) {
    refuse_invalid(call, domain.moments(), domain.closure());
    call.fail<NumericalError>("a rate is beyond the range of {}; change the units.", name_of(m.dtype));
  }
  return out;
}

}  // namespace hr::moments
