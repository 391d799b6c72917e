// K = k(X, centers) as an operator, for X of any size and anywhere, within a share of the budget.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "kernel/engine.h"
#include "kernel/frame.h"
#include "runtime/pipeline.h"

namespace hr::kernel {

std::unique_ptr<Engine> make_engine(Call& call, linalg::Dense& dense, const Problem& problem);

/// The arithmetic in one pass over K, for `Call::place`.
double operations_in(Index rows, Index centers, Index features, Index targets, DType precision);

/// The row-side operands of K' (weight * (K v) + offset).
struct RowTerms {
  ArrayView weight;  ///< (n), anywhere; absent is one.
  double weight_scale = 1;
  ArrayView source;  ///< (n, any), anywhere: what the offset is made from. Absent, the offset is zero.
  /// Gets a chunk of `source` and of the scaled weights, on the device. Default: the offset is `source`.
  std::function<void(const ArrayView& source, const Grid& weight, const ArrayView& out)> offset;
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

  /// Only the shape and type of `centers` count here. `kernel` must outlive this, and be resolved before `load`.
  Gram(Call& call, linalg::Dense& dense, const Kernel& kernel, const ArrayView& x, const ArrayView& centers, Plan plan);

  Index least_bytes() const;
  /// Takes at most `allowance` bytes, now and in any later operation.
  void load(const ArrayView& centers, Index allowance);

  Index rows() const { return x_.rows(); }
  Index tile_rows() const { return engine_->tile_rows(); }
  Index chunk_rows() const { return chunk_rows_; }
  /// Estimates for one `add_normal`, as loaded, and for evaluating K once.
  double product_seconds() const { return seconds(stored_); }
  double evaluation_seconds() const { return seconds(false); }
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
  /// `Engine::fold` on up to `chunk_rows` rows picked from X, with the coefficients `signs` sqrt(`weight`).
  void fold(std::span<const Index> picks, std::span<const double> signs, const ArrayView& weight, Index runs,
            const ArrayView& out);

 private:
  using Body = std::function<void(const Block&, const Chunk&)>;

  Index bytes(Index rows) const;
  Index kept_bytes(Index chunk_rows, bool stored) const;
  Index rows_within(Index allowance) const;
  bool keep(Index allowance, bool stored);
  double seconds(bool stored) const;
  CenterOrder sort_centers(const ArrayView& points);
  /// Streams `inputs` and `outputs` beside the blocks of X.
  void pass(std::vector<ArrayView> inputs, const std::vector<ArrayView>& outputs, const Body& body);

  Call& call_;
  linalg::Dense& dense_;
  const Kernel& kernel_;
  ArrayView x_;
  Plan plan_;
  Problem problem_;
  Pipeline pipeline_;
  std::optional<Frame> frame_;
  std::unique_ptr<Engine> engine_;
  Index chunk_rows_ = 0;
  bool keeps_ = false;
  bool stored_ = false;
  bool checked_ = false;
  std::vector<Block> kept_;
  std::string_view stage_;
};

}  // namespace hr::kernel
