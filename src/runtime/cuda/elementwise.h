// The kernels behind `Executor`'s operations, which describes them.
#pragma once

#include "runtime/cuda/device.h"
#include "runtime/formula.h"

namespace hr::cuda {

void assign(Queue queue, const ArrayView& out, const Formula& formula);
void assign_lower(Queue queue, const ArrayView& out, const Formula& formula);
void take(Queue queue, const ArrayView& from, const ArrayView& indices, const ArrayView& out);
void mirror(Queue queue, const ArrayView& square);
void flag_not_finite(Queue queue, const ArrayView& values, Part part, Index* flag);
void survey_indices(Queue queue, const ArrayView& indptr, const ArrayView& indices, Index width, IndexFaults* out);

/// Whether this library holds code that the current device can run.
bool has_kernels();

}  // namespace hr::cuda
