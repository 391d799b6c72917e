// The weights of one stencil, by a crew: a CPU thread, or a block of GPU threads.
//
// Elimination splits the polynomials' values into G = [G1; M G1], and finds their rank on the way. Z = [-M'; I]
// spans the weights that no polynomial sees, so W = W0 + Z inverse(Z' Phi Z) Z' (phi(y) - Phi W0), where W0 alone
// reproduces the polynomials. Z' Phi Z is definite, and about a third of the order of the whole system.
#pragma once

#include <cstring>

#include "operators/stencil/basis.h"
#include "runtime/portable.h"

namespace hr::operators::stencil {

struct Block {
  double* data = nullptr;
  int rows = 0;
  int cols = 0;
  int down = 0;
  int across = 1;

  HR_PORTABLE double& operator()(int i, int j) const { return data[i * down + j * across]; }
  HR_PORTABLE Block part(int top, int left, int height, int width) const {
    return {&(*this)(top, left), height, width, down, across};
  }
  HR_PORTABLE Block transposed() const { return {data, cols, rows, across, down}; }
};

/// An entry's claim to be the next pivot: the leading half of its size, and then its nearness to the corner.
struct Claim {
  static constexpr int kPlaceBits = 16;
  static constexpr unsigned long long kPlace = 0xffffffff;
  unsigned long long key = 0;

  static HR_CREW Claim of(double value, int i, int j) {
    unsigned long long bits = 0;
    const double size = fabs(value);
    memcpy(&bits, &size, sizeof bits);
    return {(bits | kPlace) - (static_cast<unsigned>(i) << kPlaceBits | static_cast<unsigned>(j))};
  }
  HR_CREW int row() const { return static_cast<int>((~key & kPlace) >> kPlaceBits); }
  HR_CREW int col() const { return static_cast<int>(~key & ((1U << kPlaceBits) - 1)); }
};

template <class T>
HR_CREW void swap(T& a, T& b) noexcept {
  const T first = a;
  a = b;
  b = first;
}

/// Fast memory while it lasts, and then slow.
struct Memory {
  double* fast;
  Index fast_left;
  double* slow;

  HR_CREW double* take(Index count) {
    double*& from = count <= fast_left ? fast : slow;
    if (count <= fast_left) fast_left -= count;
    return (from += count) - count;
  }
  /// An odd pitch keeps a column's entries in different banks.
  HR_CREW Block block(int rows, int cols) { return {take(Index{rows} * (cols | 1)), rows, cols, cols | 1}; }
  HR_CREW int* integers(int count) { return reinterpret_cast<int*>(take(count / 2 + 1)); }
};

/// Every operation of `Crew` ends with all its members in step. `multiply(alpha, a, b, c, out)` is out = alpha a b + c,
/// `divide(t, is_lower, out)` is out = out inverse(t), and `factor` is Cholesky's.
template <class Crew, int Dims>
class Solver {
 public:
  HR_CREW Solver(const Crew& crew, const Weighing& job, const Group& group, Memory memory)
      : crew_(crew),
        job_(job),
        group_(group),
        memory_(memory),
        pitch_(job.degree + 2),
        places_(memory_.block(job.size + job.batch + 1, Dims * pitch_)),
        values_(memory_.integers(job.values())),
        rows_(memory_.integers(job.values())),
        polynomials_(memory_.integers(job.polynomials)),
        g_(memory_.block(job.values(), job.polynomials)) {}

  /// Returns the rank, or -1.
  HR_CREW int run() {
    place_nodes();
    eliminate();
    if (job_.weights == nullptr) return rank_;
    if (!reduce()) return -1;
    for (int first = 0; first < group_.count; first += job_.batch) {
      solve(job_.members + group_.first + first, group_.count - first < job_.batch ? group_.count - first : job_.batch);
    }
    return rank_;
  }

 private:
  static constexpr int kProbes = 2;

  HR_CREW int free() const { return job_.values() - rank_; }
  HR_CREW Block pivots() const { return g_.part(0, 0, rank_, rank_); }
  HR_CREW Block m() const { return g_.part(rank_, 0, free(), rank_); }
  /// The last number of each axis's powers keeps the displacement from the anchor.
  HR_CREW double& offset(int place, int k) const { return places_(place, (k + 1) * pitch_ - 1); }
  HR_CREW double u(int place, int k) const { return places_(place, k * pitch_ + 1); }

  HR_CREW void put(int place, const double* at) const {
    for (int k = 0; k < Dims; ++k) offset(place, k) = job_.domain.displacement(at[k], anchor_[k], k);
  }
  HR_CREW void raise(int place) const {
    for (int k = 0; k < Dims; ++k) {
      double* const powers = &places_(place, k * pitch_);
      powers[0] = 1;
      for (int p = 1; p <= job_.degree; ++p) powers[p] = powers[p - 1] * ((offset(place, k) - centroid_[k]) / radius_);
    }
  }

  HR_CREW void place_nodes() {
    const int* const stencil = job_.stencils + Index{group_.stencil} * job_.size;
    anchor_ = job_.is_centered_on_node ? job_.nodes + Index{stencil[0]} * Dims
                                       : job_.points + Index{job_.members[group_.first]} * Dims;
    crew_.each(job_.size, [&](int i) { put(i, job_.nodes + Index{stencil[i]} * Dims); });
    for (int i = 0; i < job_.size; ++i) {
      for (int k = 0; k < Dims; ++k) centroid_[k] += offset(i, k);
    }
    for (double& sum : centroid_) sum /= job_.size;
    for (int i = 0; i < job_.size; ++i) {
      double square = 0;
      for (int k = 0; k < Dims; ++k) square += (offset(i, k) - centroid_[k]) * (offset(i, k) - centroid_[k]);
      radius_ = fmax(radius_, square);
    }
    radius_ = sqrt(radius_);
    crew_.each(job_.size + kProbes, [&](int i) {
      if (i >= job_.size) place_probe(i, i > job_.size ? Dims + 1 : job_.is_centered_on_node ? 2 * Dims + 4 : 0);
      raise(i);
    });
  }

  /// Among the first `count` nodes, in no line with them; or with none, at the stencil's point, drawn into its ball.
  HR_CREW void place_probe(int place, int count) const {
    double at[Dims] = {};
    double total = 0;
    for (int i = 0; i < job_.size && i < count; ++i) {
      const double share = 1 / (i + 4.37);
      total += share;
      for (int k = 0; k < Dims; ++k) at[k] += (offset(i, k) - at[k]) * (share / total);
    }
    double square = 0;
    for (int k = 0; k < Dims; ++k) square += (at[k] - centroid_[k]) * (at[k] - centroid_[k]);
    const double shrink = radius_ / fmax(radius_, sqrt(square));
    for (int k = 0; k < Dims; ++k) offset(place, k) = centroid_[k] + (at[k] - centroid_[k]) * shrink;
  }

  /// The pivots before the first that magnifies a probe `jump` times more than any before it, or past `ceiling`. Such a
  /// pivot is the rounding of nodes that would lie on a grid, and it would pass that on to the weights.
  HR_CREW int steady_rank(double jump, double ceiling) const {
    const Block gains = Memory(memory_).block(kProbes * Dims, rank_);
    crew_.each(gains.rows, rank_, [&](int row, int j) {
      gains(row, j) =
          evaluate(job_.basis[polynomials_[j]], Dims, &places_(job_.size + row / Dims, 0), pitch_, row % Dims);
    });
    crew_.divide(pivots(), false, gains);
    crew_.each(rank_, [&](int j) {
      for (int row = 0; row < gains.rows; ++row) gains(0, j) = fmax(fabs(gains(0, j)), fabs(gains(row, j)));
    });
    int rank = 0;
    for (double most = 1; rank < rank_ && gains(0, rank) <= fmin(jump * most, ceiling); ++rank)
      most = fmax(most, gains(0, rank));
    crew_.meet();  // All have read the gains before their memory is used again.
    return rank;
  }

  HR_CREW void write_polynomials() const {
    crew_.each(g_.rows, g_.cols, [&](int i, int j) {
      g_(i, j) = evaluate(job_.basis[j], Dims, &places_(i / Dims, 0), pitch_, i % Dims);
      if (i == 0) polynomials_[j] = j;
      if (j == 0) values_[i] = i;
    });
  }

  /// Leaves G = L inverse(D) U, where the triangles L and U share the diagonal D.
  HR_CREW void eliminate() {
    if constexpr (Crew::kPivotsByRows) {
      // That is quicker, and gives the same weights wherever the rank is clearly full. Its pivots alone do not show
      // whether it is: on a grid they can all be large while the gains creep up.
      constexpr double kClear = 1e-7;
      constexpr double kMostGain = 10;
      write_polynomials();
      rank_ = g_.cols;
      if (g_.rows >= g_.cols && crew_.decompose(g_, kClear, values_) && steady_rank(kMostGain, kMostGain) == rank_)
        return;
    }
    write_polynomials();
    // The first polynomial is a constant, and none is larger within the stencil's ball by more than its degree.
    constexpr double kNil = 1e-12;
    const int most = g_.rows < g_.cols ? g_.rows : g_.cols;
    for (rank_ = 1; rank_ < most; ++rank_) {
      const int k = rank_;
      const Claim claim = crew_.eliminate(g_.part(k - 1, k - 1, g_.rows - k + 1, g_.cols - k + 1), kNil);
      if (claim.key == 0) break;
      const int row = k + claim.row();
      const int col = k + claim.col();
      crew_.each(g_.cols, [&](int j) { swap(g_(k, j), g_(row, j)); });
      crew_.each(g_.rows, [&](int i) {
        swap(g_(i, k), g_(i, col));
        if (i == 0) swap(values_[k], values_[row]), swap(polynomials_[k], polynomials_[col]);
      });
    }
    // The points that share a stencil may lie further out than its probes.
    rank_ = steady_rank(job_.is_centered_on_node ? 20 : 100, HUGE_VAL);
  }

  /// Also gives the displacement from the second place to the first.
  HR_CREW Radial radial(int first, int second, double (&v)[Dims]) const {
    double square = 0;
    for (int k = 0; k < Dims; ++k) {
      v[k] = u(first, k) - u(second, k);
      square += v[k] * v[k];
    }
    // The cubic's derivative jumps at a node, so a point that is one must meet it exactly.
    const double r = sqrt(square) * radius_ > job_.domain.coincident ? sqrt(square) : 0;
    return job_.kernel == FieldKernel::phs ? polyharmonic(r, Dims, job_.degree) : multiscale(r, Dims);
  }

  /// `visit(i, j, entry)` for each entry of Phi, with i and j rows of G.
  template <class Visit>
  HR_CREW void over_phi(const Visit& visit) const {
    crew_.each(job_.size, job_.size, [&](int first, int second) {
      double v[Dims];
      const Radial found = radial(first, second, v);
      int rows[2][Dims];
      for (int a = 0; a < Dims; ++a) rows[0][a] = rows_[first * Dims + a], rows[1][a] = rows_[second * Dims + a];
      for (int a = 0; a < Dims; ++a) {
        for (int b = 0; b < Dims; ++b) visit(rows[0][a], rows[1][b], found.entry(v, a, b));
      }
    });
  }

  /// Factors Z' Phi Z = Phi22 - M H - H' M', where H = Phi12 - Phi11 M' / 2.
  HR_CREW bool reduce() {
    const int side = rank_ > free() ? rank_ : free();
    const Block square = memory_.block(side, side);
    sides_ = memory_.block(job_.batch * job_.outputs(), job_.values());
    first_weights_ = memory_.block(sides_.rows, rank_);
    h_ = memory_.block(rank_, free());
    phi12_ = memory_.block(rank_, free());
    reduced_ = square.part(0, 0, free(), free());
    if (free() == 0) return true;

    crew_.each(job_.values(), [&](int i) { rows_[values_[i]] = i; });
    crew_.divide(pivots(), true, m());
    const Block phi11 = square.part(0, 0, rank_, rank_);
    over_phi([&](int i, int j, double entry) {
      if (i < rank_ && j < rank_) phi11(i, j) = entry;
      if (i < rank_ && j >= rank_) phi12_(i, j - rank_) = entry;
    });
    crew_.multiply(-0.5, phi11, m().transposed(), phi12_, h_);
    crew_.multiply(1, m(), h_, {}, reduced_);
    over_phi([&](int i, int j, double entry) {
      if (j < rank_ || j > i) return;
      reduced_(i - rank_, j - rank_) = entry - reduced_(i - rank_, j - rank_) - reduced_(j - rank_, i - rank_);
    });
    return crew_.factor(reduced_);
  }

  /// A row of the right sides, and then of the weights, for each output of each point.
  HR_CREW void solve(const int* points, int count) const {
    const int outputs = job_.outputs();
    const int rows = count * outputs;
    const Block w0 = first_weights_.part(0, 0, rows, rank_);
    const Block phi1 = sides_.part(0, 0, rows, rank_);
    const Block rest = sides_.part(0, rank_, rows, free());
    crew_.each(count, [&](int i) {
      put(job_.size + i, job_.points + Index{points[i]} * Dims);
      raise(job_.size + i);
    });
    crew_.each(rows, job_.values(), [&](int row, int j) {
      const int place = job_.size + row / outputs;
      const int component = job_.jacobian ? row % outputs / Dims : row % Dims;
      const int along = job_.jacobian ? row % Dims : -1;
      double v[Dims];
      const Radial found = radial(place, values_[j] / Dims, v);
      sides_(row, j) = job_.jacobian ? found.derivative(v, component, values_[j] % Dims, along)
                                     : found.entry(v, component, values_[j] % Dims);
      if (j < rank_)
        w0(row, j) = evaluate(job_.basis[polynomials_[j]], Dims, &places_(place, 0), pitch_, component, along);
    });
    crew_.divide(pivots(), false, w0);
    crew_.each(rows, rank_, [&](int row, int j) { w0(row, j) *= g_(j, j); });
    crew_.divide(pivots(), true, w0);
    if (free() > 0) {
      crew_.multiply(-1, phi1, m().transposed(), rest, rest);
      crew_.multiply(-2, w0, h_, rest, rest);  // (Phi Z) has 2 H - Phi12 in its first rows.
      crew_.multiply(1, w0, phi12_, rest, rest);
      crew_.divide(reduced_.transposed(), false, rest);
      crew_.divide(reduced_, true, rest);
      crew_.multiply(-1, rest, m(), w0, w0);
    }
    const double scale = job_.jacobian ? 1 / radius_ : 1;
    crew_.each(rows, job_.values(), [&](int row, int j) {
      const double weight = j < rank_ ? w0(row, j) : sides_(row, j);
      const Index point = points[row / outputs];
      job_.weights[(point * outputs + row % outputs) * job_.values() + values_[j]] = scale * weight;
      if (!job_.jacobian && !(fabs(weight) <= Reconstruction::kLargeWeight)) job_.is_sensitive[point] = 1;
    });
  }

  const Crew& crew_;
  const Weighing& job_;
  Group group_;
  Memory memory_;
  int pitch_;
  Block places_;      // For each node, and then each point: the powers of its coordinates, axis by axis.
  int* values_;       // The node and component in each row of G.
  int* rows_;         // The other way.
  int* polynomials_;  // That in each column of G.
  Block g_;
  Block h_;
  Block phi12_;
  Block reduced_;
  Block sides_;
  Block first_weights_;
  const double* anchor_ = nullptr;
  double centroid_[Dims] = {};
  double radius_ = 0;
  int rank_ = 0;
};

}  // namespace hr::operators::stencil
