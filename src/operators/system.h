// The factored kernel matrix with its mean: A = K + nugget I = L L', and inverse(L) P = Q R.
#pragma once

#include "operators/orderings.h"

namespace hr::operators {

/// The derivatives of a figure in the logarithms of the parameters.
struct Slopes {
  double radius = 0;
  double nugget = 0;  ///< In that of the nugget less `kLeastNugget`.
  Point scales{};
  double ratio = 0;

  /// Adds the sums of a `Sweep::contract`.
  void add(KernelKind kernel, const Sums& sums);
};
constexpr double kLeastNugget = 1e-12;

/// The number of columns of P.
Index terms_of(const Inputs& inputs, const OperatorOptions& options, Mean mean);
/// P, as a panel.
Array trend_panel(Bench& bench, const Inputs& inputs, const Located& sites, Index terms);
/// Thin QR: leaves Q in the place of `columns`, and returns R on the host.
Array orthogonalize(Bench& bench, const ArrayView& columns);

/// Writes A, and returns the number of K's entries.
Index assemble(Bench& bench, const linalg::TileLayout& layout, const Inputs& inputs, const Located& sites,
               const Parameters& parameters, const ArrayView& values);

/// Panels come and go with their rows in the sorted order, whatever the factor's is. It belongs to the inputs that
/// it was made from.
class System {
 public:
  /// Throws `NumericalError` if A does not factor, or if its solutions fail their checks.
  System(Bench& bench, const Inputs& inputs, const Parameters& parameters, Index terms, Plan plan,
         const linalg::Allocator& allocate);

  Index kernel_nnz() const { return kernel_nnz_; }
  Index terms() const { return terms_; }
  /// log det A + 2 log |det R|.
  double log_det() const { return log_det_; }
  Index bytes() const;
  /// The working memory that making one takes.
  static Index bytes_beside_factor(const Bench& bench, const Inputs& inputs, Index terms);

  /// panel = Pi panel + E' trend'. From k(x) and p(x) that gives a query's weights; `trend` is overwritten.
  void project(Bench& bench, const ArrayView& panel, const ArrayView& trend = {}) const;
  /// Turns a panel of outputs into C, and writes B to its spare rows.
  void solve_coefficients(Bench& bench, const ArrayView& panel) const;

  // A matrix W within the factor's pattern.
  Array selected_projector(Bench& bench) const;
  Array new_tiles(Bench& bench) const;
  /// W = alpha a b' + beta W.
  void add_products(Bench& bench, double alpha, const ArrayView& a, const ArrayView& b, double beta,
                    const ArrayView& w) const;
  /// Of the sum of W times A, entry by entry, with W held.
  Slopes slopes(Bench& bench, const Inputs& inputs, const ArrayView& w) const;

 private:
  /// The panel itself, or a copy with its rows in the factor's order.
  Array reordered(Bench& bench, const ArrayView& panel) const;
  /// `project`, which returns Q' inverse(L) panel less the trend's share.
  Array solve(Bench& bench, const ArrayView& panel, const ArrayView& trend) const;
  void check(Bench& bench, const ArrayView& known, const ArrayView& solved) const;
  [[noreturn]] void refuse(const Call& call, std::string_view reason) const;

  Parameters parameters_;
  Index terms_;
  linalg::TileFactor factor_;
  Array order_;  // Both absent for the sorted order.
  Array places_;
  Array q_;
  Array r_;
  Index kernel_nnz_ = 0;
  double log_det_ = 0;
};

/// k(training, queries), as a panel whose rows are whole tiles long; and the pairs that it belongs to.
struct Cross {
  Array memory;
  ArrayView panel;
  Array dots;
  Pairs pairs;

  Cross(Bench& bench, const Located& training, const Located& queries, const Profile& profile);
  static Index bytes(Index training, Index queries) {
    return 3 * linalg::panel_bytes(training, round_up(queries, kTileOrder));
  }
};

/// Leaves the queries' Lagrange weights in `cross.panel`.
void find_weights(Bench& bench, const Inputs& inputs, const System& system, const Located& queries, const Cross& cross);

}  // namespace hr::operators
