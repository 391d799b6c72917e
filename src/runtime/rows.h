// A matrix whose structure has been checked, as a sequence of rows.
#pragma once

#include <array>

#include "headrace/matrix.h"
#include "runtime/pipeline.h"

namespace hr {

/// What a plan needs to know of some rows that it has not been given yet.
struct Outline {
  Index rows = 0;
  Index entries = 0;  ///< An upper bound.
  Index longest = 0;  ///< Likewise, on those of one row.
  DType dtype = DType::float64;
  bool sparse = false;
};

class Rows : public Matrix {
 public:
  Rows() = default;
  explicit Rows(const Array& dense) : Matrix(dense) {}
  /// After `require_matrix` and `Call::place`. Refuses row pointers that decrease and indices out of range.
  Rows(Call& call, std::string_view name, const Matrix& matrix);

  /// Rows on the host that do not exist yet, for plans alone.
  static Rows stand_in(const Outline& outline, Index cols);

  /// Up to `count` rows, from `first` on.
  Rows slice(Index first, Index count) const;

  /// Of a sparse matrix: where a row's entries start, and those of all rows.
  Index offset(Index row) const { return static_cast<Index>(Grid(pointers_)(row, 0)); }
  ArrayView values() const { return data.slice_rows(offset(0), entries()); }
  ArrayView columns() const { return indices.slice_rows(offset(0), entries()); }
  /// Whether the indices ascend strictly in every row.
  bool is_sorted() const { return census_->sorted; }
  Index longest_row() const { return is_sparse() ? census_->longest : cols(); }

  /// The row to repeat where any will do.
  Index filler() const { return is_sparse() ? census_->filler : 0; }

  Index entries() const { return is_sparse() ? offset(rows()) - offset(0) : rows() * cols(); }
  Outline outline() const { return {rows(), entries(), longest_row(), dtype(), is_sparse()}; }
  /// Of any `count` rows of the matrix that this was sliced from, among which only the filler repeats.
  Outline outline(Index count) const;
  /// Of `take(picks)`.
  Outline outline(std::span<const Index> picks) const;

  /// Picked rows in the same form and precision, on the host and outside the working memory.
  Matrix own_copy_of(Call& call, std::span<const Index> picks) const;

  // The rest make copies in the host's working memory. A sparse one is sorted, with int64 indices.

  /// A bound on what each of them takes, on the host and where the rows lie.
  static Index copy_bytes(const Outline& rows) { return rows.entries * 48 + (rows.rows + 1) * 24; }
  /// Sparse, with float64 values.
  Rows compressed(Call& call) const;
  /// Of a sparse matrix, likewise.
  Rows take(Call& call, std::span<const Index> picks) const;
  /// `out` is on the host.
  void expand(Call& call, const ArrayView& out) const;

 private:
  struct Census {
    bool sorted = true;
    Index longest = 0;
    Index shortest = 0;
    Index filler = 0;
    /// By the bit width of a row's length: how many rows, and their entries.
    std::array<Index, 64> rows{};
    std::array<Index, 64> entries{};
  };

  /// From unsorted host arrays with pointers from zero, which it sorts in place.
  Rows(Call& call, const Array& values, const Array& columns, const Array& pointers, Index cols);
  void count_rows(bool sorted);
  Index length(Index row) const { return offset(row + 1) - offset(row); }
  void check_pointers(const Call& call, std::string_view name) const;
  [[noreturn]] void name_bad_index(Call& call, std::string_view name) const;

  Array pointers_;  // `indptr`, on the host.
  std::shared_ptr<const Census> census_;
};

/// The shapes and types of a float32 or float64 matrix's arrays. `expected` describes it, as in "(rows, features)".
void require_matrix(const Call& call, std::string_view name, const Matrix& matrix, std::string_view expected);

/// No NaN and no infinity; names the first.
void require_finite(Call& call, std::string_view name, const Rows& rows);

/// A copy outside the working memory, in C order, with its values in `dtype`.
Matrix own_copy(Call& call, const Matrix& matrix, DType dtype, Device device = {});

}  // namespace hr
