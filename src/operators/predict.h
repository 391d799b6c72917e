// A model's answers to queries, streamed in chunks.
#pragma once

#include "operators/model.h"

namespace hr::operators {

/// `out` is a matrix with contiguous rows, on the host or on the call's device.
QueryInfo predict(Bench& bench, const Model& model, const Table& x, const ArrayView& out);
QueryInfo find_weights(Bench& bench, const Model& model, const Table& x, const ArrayView& out);

/// The operations of so many predictions.
double predict_operations(const Summary& summary, Index queries);

}  // namespace hr::operators
