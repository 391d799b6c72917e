// K = k(X, centers) as an operator, for X of any size and anywhere, within a share of the budget.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernel/source.h"

namespace hr::kernel {

/// The arithmetic in one pass over K, for `Call::place`.
double operations_in(const Matrix& x, Index centers, Index targets);

/// How the solver sees y: as (y - intercept) scale, where with `classes` y stands for columns of +1 and -1.
struct Targets {
  std::vector<double> classes, intercept, scale;
};

/// The row-side operands of K' (weight * (K v) + offset).
struct RowTerms {
  ArrayView weight;  ///< (n), anywhere; absent is one.
  double weight_scale = 1;
  ArrayView source;                  ///< (n, any), anywhere: the offset, or what it is made from. Absent is zero.
  const Targets* targets = nullptr;  ///< If set, `source` is y and the offset is minus the weighted targets.

  RowTerms slice(Index first, Index count) const;
};

/// Constructing one allocates nothing, so that a solver can add up its needs before any work; `load` comes next.
/// v and the results of `add_normal` and `fold` are float64 matrices in C order on the device.
class Gram {
 public:
  struct Plan {
    DType precision = DType::float32;
    Index targets = 1;
    std::vector<ArrayView> companions;  ///< The arrays that will stream beside X.
    bool reused = false;                ///< Whether keeping the rows on the device could pay.
    std::optional<bool> store;          ///< Whether to keep K itself; default: if reused, faster, and small enough.
  };

  /// `kernel` must outlive this, and be resolved before `load`.
  Gram(Call& call, linalg::Dense& dense, const Kernel& kernel, Rows x, const Outline& centers, Plan plan);
  Gram(const Gram&) = delete;
  Gram& operator=(const Gram&) = delete;
  ~Gram() = default;

  Index least_bytes() const;
  /// Takes at most `allowance` bytes, now and in any later operation.
  void load(const Rows& centers, Index allowance);

  Index rows() const { return x_.rows(); }
  Index tile_rows() const { return engine_.tile_rows(); }
  Index chunk_rows() const { return chunk_rows_; }
  /// An estimate for one `add_normal` on so many rows.
  double seconds(Index rows, bool stored) const;
  bool is_stored() const { return stored_; }
  /// Makes passes report their rows to the caller under this name.
  void report_as(std::string_view stage) { stage_ = stage; }

  /// out = K, anywhere.
  void matrix(const ArrayView& out);
  /// out = K v + addend, anywhere. The addend is a number or a row on the device.
  void product(const ArrayView& v, const Grid& addend, const ArrayView& out);
  /// u += K v, on the device.
  void add_product(const ArrayView& v, const ArrayView& u);
  /// out += K' (weight * (K v) + offset). v may be absent.
  void add_normal(const ArrayView& v, const RowTerms& terms, const ArrayView& out);
  /// `Engine::fold` on up to `chunk_rows` rows picked from the matrix of which X is a slice, with the coefficients
  /// `signs` sqrt(`weight`).
  void fold(const Rows& whole, std::span<const Index> picks, std::span<const double> signs, const ArrayView& weight,
            Index runs, const ArrayView& out);

 private:
  using Body = std::function<void(const Block&, const Chunk&)>;

  Index bytes(Index rows) const;
  Index kept_bytes(Index chunk_rows, bool stored) const;
  Index rows_within(Index allowance) const;
  bool keep(Index allowance, bool stored);
  /// Streams `inputs` and `outputs` beside the blocks of X.
  void pass(std::vector<ArrayView> inputs, const std::vector<ArrayView>& outputs, const Body& body);

  Call& call_;
  const Kernel& kernel_;
  Rows x_;
  Index centers_;
  Plan plan_;
  Pipeline pipeline_;
  std::unique_ptr<Source> source_;
  Engine& engine_;
  Index chunk_rows_ = 0;
  bool keeps_ = false;
  bool stored_ = false;
  bool checked_ = false;
  std::vector<Block> kept_;
  std::string_view stage_;
};

}  // namespace hr::kernel
