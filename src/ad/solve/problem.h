// The caller's function, as one of a flat vector.
#pragma once

#include "ad/state.h"
#include "headrace/ad_newton.h"
#include "runtime/call.h"

namespace hr::ad {

struct Evaluation {
  /// What the function gave.
  std::vector<Tensor> parts;
  /// All of those in one array: the equations' residuals, or the terms of the energy.
  State all;
};

class Problem {
 public:
  /// Places the call. `order` is 2 for an energy.
  Problem(Call& call, const System& function, const std::vector<ArrayView>& x0, int order);

  const Tensor& start() const { return start_; }
  bool is_energy() const { return order_ == 2; }

  Evaluation operator()(const Tensor& x, bool with_derivatives) const;
  /// The shape that the unknowns and the equations share, if any.
  std::optional<Shape> grid(const Evaluation& evaluation) const;
  /// As the caller's arrays.
  std::vector<Array> delivered(const Tensor& x, const Context& context) const;

 private:
  std::vector<Tensor> split(const Tensor& x) const;

  Call& call_;
  const System& function_;
  int order_;
  std::vector<Shape> shapes_;
  Tensor start_;
};

}  // namespace hr::ad
