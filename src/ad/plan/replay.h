// A tape's steps, taken operation by operation.
#pragma once

#include <map>

#include "ad/tape.h"

namespace hr::ad {

/// A finished tape, and the steps that its scheme returned.
struct Recording {
  std::shared_ptr<const Tape> tape;
  std::vector<int> results;
  Place place;

  const Step& operator[](int step) const { return (*tape)[step]; }
  DType dtype() const { return (*this)[results[0]].frame.dtype; }
  /// Of all results.
  Index rows() const;
  /// For each step, whether those wanted depend on it other than through the `known`.
  std::vector<bool> needed_for(const std::vector<int>& wanted, const std::map<int, Tensor>& known = {}) const;
  /// The number of each unknown input's first element.
  std::vector<Index> starts() const;
};

/// The wanted steps, given each input's values and perhaps those of some steps.
States replay(const Recording& recording, const std::vector<Tensor>& inputs, const std::vector<int>& wanted,
              bool with_derivatives, const std::map<int, Tensor>& known = {});

/// The Jacobian's entries over all branches. None if they move with the data, or would be all but dense.
std::optional<Entries> widest_pattern(const Recording& recording);

/// One array, or several flattened and joined.
State joined_flat(States parts);

}  // namespace hr::ad
