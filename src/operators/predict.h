// A model's answers to queries, streamed in chunks.
#pragma once

#include "operators/model.h"

namespace hr::operators {

/// `out` will lie on `device`, which is the host or the call's own. A GPU may still be writing its own on return.
QueryInfo predict(Bench& bench, const Model& model, const Table& x, Device device, const Target& out);
inline QueryInfo predict(Bench& bench, const Model& model, const Table& x, const ArrayView& out) {
  return predict(bench, model, x, out.device, [&] { return out; });
}
QueryInfo find_weights(Bench& bench, const Model& model, const Table& x, const ArrayView& out);

/// The operations of so many predictions.
double predict_operations(const Summary& summary, Index queries);

}  // namespace hr::operators
