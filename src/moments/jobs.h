// What the loops over cells are told, on either processor. NVRTC reads this too, so it has no standard header.
#pragma once

#include "headrace/detail/moments_scalars.h"
#include "headrace/moments_status.h"

namespace hr {
using Index = long;  // As in headrace/array.h.
}

namespace hr::moments {

constexpr int kMaxGaussNodes = 16;
constexpr int kMaxCoordinates = 8;  ///< Of the nodes that `project` takes.

/// In a strong-stability-preserving Runge-Kutta step, each stage is an Euler step from the last one, blended with the
/// start of the whole step. This is the Euler step's share.
HR_CELL constexpr double stage_share(int stage, int stages) {
  return stage == 0 ? 1 : stages == 2 ? 0.5 : stage == 1 ? 0.25 : 2.0 / 3;
}

/// Rows in which neighboring cells are neighbors in memory.
struct Table {
  void* data = nullptr;
  Index pitch = 0;

  template <class T>
  HR_CELL T* row(Index r) const {
    return static_cast<T*>(data) + r * pitch;
  }
};

/// A method with its options. Those that are not `wheeler` have the factored form.
struct Closure {
  int moments = 0;
  int nodes = 0;
  int dims = 1;
  bool wheeler = false;
  bool adaptive = false;
  bool single = false;  ///< Whether the arrays are float32.
  double max_skewness = 0;
  double min_mass = 0;
  double rmin = 0;
  double eabs = 0;
  /// The relative error of moments that are being integrated. A far node that holds little more than this is its
  /// product, and is left out: the dynamics there could blow it up.
  double doubt = 0;
};

enum class Product : unsigned char {
  nodes,
  factored,
  realized,
  speeds,
  expanded,  ///< Nodes, from the factored form in the place of the moments.
};

struct Inversion {
  Closure closure;
  Product product = Product::nodes;
  Index cells = 0;
  Table m;
  Table out;  ///< The weights, or the whole product. Absent if only the status of a product without nodes is wanted.
  Table abscissas[3];
  unsigned char* status = nullptr;  ///< This and the rest may be absent.
  int* used = nullptr;
  int* flag = nullptr;  ///< Set if any cell is invalid.
};

/// Of nodes, or of the Gaussians whose means and deviations are rows of `abscissas[0]` and `weights`.
struct Projection {
  bool single = false;
  bool gaussian = false;
  int dims = 0;
  Index nodes = 0;
  Index cells = 0;
  Table weights;
  Table abscissas[kMaxCoordinates];
  const double* exponents = nullptr;  ///< (count, dims).
  Index count = 0;
  Table out;
  int* flag = nullptr;  ///< Set if a Gaussian is not finite, or has a negative deviation.
};

}  // namespace hr::moments
