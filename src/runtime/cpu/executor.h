// The host as a device.
#pragma once

#include "runtime/executor.h"
#include "runtime/function_ref.h"

namespace hr {

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(Index budget, int threads) : Executor(Device::cpu(), budget), threads_(threads) {}

  int threads() const { return threads_; }
  double flops_per_second() const override { return 4e10 * threads_; }

  void assign(const ArrayView& out, const Formula& formula) override;
  void assign_lower(const ArrayView& out, const Formula& formula) override;
  void copy(const ArrayView& from, const ArrayView& out) override;
  void take(const ArrayView& from, const ArrayView& indices, const ArrayView& out) override;
  void mirror(const ArrayView& square) override;
  void flag_not_finite(const ArrayView& values, Part part, Index* flag) override;
  IndexFaults survey_indices(const ArrayView& indptr, const ArrayView& indices, Index width) override;

 private:
  std::shared_ptr<void> acquire(Index bytes) override;
  void over_rows(const ArrayView& array, FunctionRef<void(Index, Index)> task) const;

  int threads_;
};

/// The first row of a host array that holds a NaN or an infinity, or the number of rows.
Index first_not_finite_row(const ArrayView& values, int threads);

}  // namespace hr
