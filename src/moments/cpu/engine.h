// The loops over cells on the host: a cell or a system in each lane.
#pragma once

#include "moments/engine.h"
#include "runtime/call.h"

namespace hr::moments {

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(Call& call) : call_(call) {}

  void regroup(const Regrouping& job) override;
  void invert(const Inversion& job) override;
  void project(const Projection& job) override;
  Extremes extremes(const Table& row, Index cells, bool single) override;
  void sweep(const Sweep& job) override;
  void evolve(const Integration& job, const expr::Program& program) override;

 private:
  void invert_by_recurrence(const Inversion& job);
  /// Runs `task(first, count)` over the cells, each of which takes so many operations. Says whether any returned true.
  bool over_cells(Index cells, double operations, const std::function<bool(Index, Index)>& task);

  Call& call_;
};

}  // namespace hr::moments
