// The parameters as a point that an optimiser can move: (log radius, tau, beta, log residual_ratio), of which some may
// be held. The nugget is exp(tau) + 1e-12, and the log-scales are log(2) tanh((beta, 0)) less their mean.
#pragma once

#include "operators/system.h"

namespace hr::operators {

struct Freedom {
  bool radius = false;
  bool nugget = false;
  bool scales = false;
  bool ratio = false;

  /// All that the kernel has for these inputs.
  static Freedom of(const Inputs& inputs, KernelKind kernel);
  bool has_shape() const { return scales || ratio; }
};

class Space {
 public:
  /// What is not free stays as in `base`.
  Space(const Parameters& base, Freedom free, int n_z) : base_(base), free_(free), betas_(free.scales ? n_z - 1 : 0) {}

  std::vector<double> point_of(const Parameters& parameters) const;
  Parameters at(std::span<const double> point) const;
  /// NaN for log-scales that are too far apart to have a beta.
  std::vector<double> gradient(const Parameters& parameters, const Slopes& slopes) const;

  /// The corner of the box that searches keep to, below for a negative `side`, with this radius.
  std::vector<double> corner(double side, double radius) const;

 private:
  std::vector<double> pack(double radius, double nugget, const Point& betas, double ratio) const;
  double tanh_of_beta(const Parameters& parameters, int k) const;

  Parameters base_;
  Freedom free_;
  int betas_;
};

}  // namespace hr::operators
