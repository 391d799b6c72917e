// The caller's function, as one of a flat vector.
#pragma once

#include "ad/plan/fused.h"
#include "headrace/ad_newton.h"
#include "runtime/call.h"

namespace hr::ad {

struct Evaluation {
  /// What the function gave.
  std::vector<Tensor> parts;
  /// All of those in one array: the equations' residuals, or the terms of the energy.
  Tensor all;
  /// If derivatives were asked for: those residuals or the energy's gradient, and their Jacobian, which may store
  /// zeros.
  Tensor residual;
  std::function<Entries()> jacobian;
  /// That those are known to be finite.
  bool is_finite = false;
};

class Problem {
 public:
  /// Places the call. `order` is 2 for an energy.
  Problem(Call& call, const System& function, const std::vector<ArrayView>& x0, int order,
          const NewtonOptions& options);

  /// Records the function and fuses it. Gives the reason if it cannot.
  std::optional<std::string> compile();

  std::string_view name() const { return name_; }
  const Tensor& start() const { return start_; }
  bool is_energy() const { return order_ == 2; }

  Evaluation operator()(const Tensor& x, bool with_derivatives) const;
  /// The shape that the unknowns and the equations share, if any.
  std::optional<Shape> grid(const Evaluation& evaluation) const;
  /// As the caller's arrays.
  std::vector<Array> delivered(const Tensor& x, const Context& context) const;

 private:
  /// What a GPU would spare the CPU, for "auto".
  double operations_saved(const std::vector<ArrayView>& x0, DType dtype, const NewtonOptions& options) const;
  Recording recorded(const std::vector<Tensor>& x) const;
  std::vector<Tensor> split(const Tensor& x) const;
  void require_square(Index equations) const;
  Evaluation by_operations(const Tensor& x, bool with_derivatives) const;
  /// Neither gives derivatives that are not finite.
  std::optional<Evaluation> by_fused_system(const Tensor& x, bool with_derivatives) const;
  std::optional<Evaluation> by_fused_energy(const Tensor& x, bool with_derivatives) const;

  Call& call_;
  std::string_view name_;
  const System& function_;
  int order_;
  std::vector<Shape> shapes_;
  Tensor start_;

  Recording recording_;
  std::optional<FusedSystem> system_;
  Tensor indices_;
  std::optional<FusedEnergy> energy_;
};

}  // namespace hr::ad
