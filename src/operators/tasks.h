// The plain loops between the hot ones. Each task runs for every (i, j) of some range, on either processor.
#pragma once

#include <variant>

#include "operators/sites.h"

namespace hr::operators {

/// A float64 matrix with contiguous rows.
struct Rows {
  double* data = nullptr;
  Index pitch = 0;

  // NOLINTNEXTLINE(google-explicit-constructor): tasks are written with arrays
  Rows(const ArrayView& view) : data(view.as<double>()), pitch(view.strides[0]) {}
  HR_PORTABLE double* operator[](Index i) const { return data + i * pitch; }
};

/// Values are (nodes, `times`, `components`), and each time has an error of its own.
struct Slicing {
  Index nodes = 0;
  Index times = 1;
  Index components = 1;
};

namespace task {

/// out[places[i], j] = from[i, j] scales[i], unless the place is negative.
struct Scatter {
  Grid from;
  const int* places;
  Grid scales;
  Rows out;

  HR_PORTABLE void operator()(Index i, Index j) const {
    if (places[i] >= 0) out[places[i]][j] = from(i, j) * scales(i, 0);
  }
};

/// Of column j within slab i, less `center` and times `unit`: its sum, that of its squares, its least and its most.
struct Summarize {
  static constexpr int kFigures = 4;
  Rows from;
  Index rows;
  Index slab;
  Grid center;
  Grid unit;
  Rows out;

  HR_PORTABLE void operator()(Index i, Index j) const {
    double figures[kFigures] = {0, 0, HUGE_VAL, -HUGE_VAL};
    const double shift = center(0, j);
    const double scale = unit(0, j);
    for (Index row = i * slab; row < rows && row < (i + 1) * slab; ++row) {
      const double value = (from[row][j] - shift) * scale;
      figures[0] += value;
      figures[1] += value * value;
      figures[2] = value < figures[2] ? value : figures[2];
      figures[3] = value > figures[3] ? value : figures[3];
    }
    for (int k = 0; k < kFigures; ++k) out[i * kFigures + k][j] = figures[k];
  }
};

/// Figure i of column j over all slabs, into the first.
struct JoinSlabs {
  Rows figures;
  Index slabs;

  HR_PORTABLE void operator()(Index i, Index j) const {
    double all = figures[i][j];
    for (Index slab = 1; slab < slabs; ++slab) {
      const double own = figures[slab * Summarize::kFigures + i][j];
      all = i < 2 ? all + own : i == 2 ? fmin(all, own) : fmax(all, own);
    }
    figures[i][j] = all;
  }
};

struct Standardize {
  Grid from;
  Standard standard;
  Rows out;

  HR_PORTABLE void operator()(Index i, Index j) const { out[i][j] = standard(from(i, j), j); }
};

struct Describe {
  Placement placement;
  Rows coordinates;
  Grid outside;
  Sites sites;

  HR_PORTABLE void operator()(Index i, Index /*j*/) const {
    placement.describe(sites, i, coordinates[i], i < sites.count ? outside(0, i) : 0);
  }
};

struct WriteTrend {
  Trend trend;
  Grid out;

  HR_PORTABLE void operator()(Index i, Index j) const { out.set(i, j, trend(i, j)); }
};

/// Entry i of a tiled matrix's diagonal: set to `value`, or 1 in the padding; or else copied to `out`.
struct Diagonal {
  linalg::TileIndex pattern;
  double* values;
  Index count;
  double value = 0;
  double* out = nullptr;

  HR_PORTABLE void operator()(Index i, Index /*j*/) const {
    double& entry = values[pattern.diagonal(static_cast<int>(i / kTileOrder)) * Index{kTileSize} +
                           i % kTileOrder * (kTileOrder + 1)];
    (out != nullptr ? out[i] : entry) = out != nullptr ? entry : i < count ? value : 1;
  }
};

/// Part j of the squares of the miss and of the truth, both times `unit`, in slice i of all runs' slices.
struct Misses {
  static constexpr int kParts = 64;
  Rows found;
  Rows truth;
  Slicing slicing;
  double unit;
  Rows out;

  HR_PORTABLE void operator()(Index i, Index j) const {
    const Index run = i / slicing.times;
    const Index each = ceil_div(slicing.nodes, kParts);
    double miss = 0;
    double size = 0;
    for (Index node = j * each; node < slicing.nodes && node < (j + 1) * each; ++node) {
      for (Index c = 0; c < slicing.components; ++c) {
        const Index at = (node * slicing.times + i % slicing.times) * slicing.components + c;
        const double difference = (found[run][at] - truth[run][at]) * unit;
        miss += difference * difference;
        size += truth[run][at] * unit * (truth[run][at] * unit);
      }
    }
    out[i][j] = miss;
    out[i][kParts + j] = size;
  }
};

/// found = (found - truth) unit, times its slice's factor.
struct Pull {
  Rows found;
  Rows truth;
  Slicing slicing;
  double unit;
  const double* factors;

  HR_PORTABLE void operator()(Index i, Index j) const {
    found[i][j] =
        (found[i][j] - truth[i][j]) * unit * factors[i * slicing.times + j / slicing.components % slicing.times];
  }
};

}  // namespace task

using Task = std::variant<task::Scatter, task::Summarize, task::JoinSlabs, task::Standardize, task::Describe,
                          task::WriteTrend, task::Diagonal, task::Misses, task::Pull>;

}  // namespace hr::operators
