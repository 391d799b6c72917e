// Kernel functions, and products with their matrices that never store them. K is k(X, Z): n x m.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "headrace/context.h"
#include "headrace/matrix.h"

namespace hr::kernel {

enum class Family : std::uint8_t {
  gaussian,
  laplacian,
  matern32,
  matern52,
  linear,
  polynomial,
  sigmoid,
  custom,
  precomputed
};

// These two are for the library's own use, and the order of `Family` is no part of the API.
constexpr bool is_distance(Family family) { return family < Family::linear; }
/// Whether the entries of K come from the caller.
constexpr bool is_given(Family family) { return family >= Family::custom; }

/// The length scale in r^2 = (x - z)' S^-1 (x - z).
struct Sigma {
  std::vector<double> values;
  Shape shape;

  /// "auto", for estimators: the median non-zero distance among the first 1000 centers.
  Sigma() = default;
  /// S = sigma^2 I.
  Sigma(double sigma) : values{sigma} {}  // NOLINT(google-explicit-constructor): a number is a length scale
  /// One sigma per feature, or the symmetric positive definite matrix S, on the host.
  Sigma(const ArrayView& sigma);  // NOLINT(google-explicit-constructor)

  bool is_auto() const { return values.empty() && shape.size() == 0; }
};

/// The optional operands of `Kernel::dmmv`.
struct DmmvTerms {
  ArrayView v;       ///< (m) or (m, t); absent is zero.
  ArrayView w;       ///< (n) or (n, t); absent is zero.
  ArrayView weight;  ///< (n); absent is one.
};

/// Of a sum over K, with respect to the kernel's settings.
struct Gradient {
  Array grad_log_sigma;  ///< Shaped as sigma, in float64 on the host. Absent for a dot-product kernel.
  Array grad_z;          ///< (m, d).
};

/// Returns k(rows, centers) in either precision, on the host or where X lies. So do its arguments, which are valid
/// only during the call. With several devices it is called from several threads.
using KernelFunction = std::function<Array(const Matrix& rows, const Matrix& centers)>;

/// Arguments may have any strides and lie on the host or on one GPU. Results have x's precision and device.
struct Kernel {
  Family family = Family::gaussian;
  Sigma sigma;
  double gamma = 1;
  double beta = 0;
  double degree = 1;
  KernelFunction function;

  /// K, into `out` if it is given. Exactly symmetric when z is x.
  Array matrix(const Matrix& x, const Matrix& z, const ArrayView& out = {}, const Context& context = {}) const;
  /// k(x_i, z_i) for each i.
  Array diag(const Matrix& x, const Matrix& z, const Context& context = {}) const;
  /// K v.
  Array mmv(const Matrix& x, const Matrix& z, const ArrayView& v, const Context& context = {}) const;
  /// K' (weight * (K v) + w).
  Array dmmv(const Matrix& x, const Matrix& z, const DmmvTerms& terms, const Context& context = {}) const;
  /// Of the sum of w * (K v), where w is (n) or (n, t) and v is (m) or (m, t). Computed in float64.
  Gradient mmv_grad(const Matrix& x, const Matrix& z, const ArrayView& w, const ArrayView& v,
                    const Context& context = {}) const;
};

/// exp(-r^2 / 2).
struct Gaussian : Kernel {
  explicit Gaussian(Sigma sigma = {});
};

/// exp(-r), with the Euclidean r.
struct Laplacian : Kernel {
  explicit Laplacian(Sigma sigma = {});
};

/// nu is 0.5 (the Laplacian), 1.5, 2.5 or infinity (the Gaussian).
struct Matern : Kernel {
  explicit Matern(Sigma sigma = {}, double nu = 1.5);
};

/// s = gamma <x, z> + beta.
struct Linear : Kernel {
  explicit Linear(double gamma = 1, double beta = 0);
};

/// s^degree. An integer degree allows s < 0.
struct Polynomial : Kernel {
  explicit Polynomial(double gamma = 1, double beta = 1, double degree = 3);
};

/// tanh(s). Not positive definite in general.
struct Sigmoid : Kernel {
  explicit Sigmoid(double gamma = 1, double beta = 0);
};

/// A user's own kernel.
struct Custom : Kernel {
  explicit Custom(KernelFunction function) : Kernel{.family = Family::custom, .function = std::move(function)} {}
};

/// For estimators: X is K itself, and `centers` are the rows to which its columns belong.
struct Precomputed : Kernel {
  Precomputed() : Kernel{.family = Family::precomputed} {}
};

}  // namespace hr::kernel
