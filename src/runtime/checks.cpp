#include "runtime/checks.h"

#include <algorithm>
#include <cmath>

#include "runtime/pipeline.h"

namespace hr {
namespace {

struct Found : std::exception {
  explicit Found(BadValue bad) : bad(bad) {}
  BadValue bad;
};

/// The first byte and one past the last.
std::pair<std::intptr_t, std::intptr_t> bounds(const ArrayView& array) {
  auto low = reinterpret_cast<std::intptr_t>(array.data);
  std::intptr_t high = low + size_of(array.dtype);
  for (int axis = 0; axis < array.ndim(); ++axis) {
    const Index reach = (array.shape[axis] - 1) * array.strides[axis] * size_of(array.dtype);
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

}  // namespace

void require_positive(const Call& call, std::string_view name, double value) {
  if (!(value > 0 && std::isfinite(value))) call.fail("{} is {}; it must be positive and finite.", name, value);
}

void require_not_negative(const Call& call, std::string_view name, double value) {
  if (!(value >= 0 && std::isfinite(value))) call.fail("{} is {}; it must be finite, and zero or more.", name, value);
}

void require_finite(const Call& call, std::string_view name, double value) {
  if (!std::isfinite(value)) call.fail("{} is {}; it must be finite.", name, value);
}

void require_at_least(const Call& call, std::string_view name, Index value, Index least) {
  if (value < least) call.fail("{} is {}; it must be at least {}.", name, value, least);
}

void require_all_positive(const Call& call, std::string_view name, std::span<const double> values) {
  const auto bad = std::ranges::find_if(values, [](double value) { return !(value > 0 && std::isfinite(value)); });
  if (bad != values.end()) require_positive(call, fmt::format("{}[{}]", name, bad - values.begin()), *bad);
}

void require_all_finite(const Call& call, std::string_view name, std::span<const double> values) {
  const auto bad = std::ranges::find_if(values, [](double value) { return !std::isfinite(value); });
  if (bad != values.end()) require_finite(call, fmt::format("{}[{}]", name, bad - values.begin()), *bad);
}

void require_floats(const Call& call, std::string_view name, const ArrayView& array, int least, int most,
                    std::string_view expected) {
  if (array.ndim() < least || array.ndim() > most) {
    call.fail("{} has shape {}; it must be {}. Reshape your data.", name, array.shape.text(), expected);
  }
  if (!is_float(array.dtype)) call.fail("{} is {}; it must be float32 or float64.", name, name_of(array.dtype));
}

void require_same_rows(const Call& call, std::string_view name, const ArrayView& array, std::string_view other_name,
                       const Matrix& other) {
  if (array && array.rows() != other.rows()) {
    call.fail("{} has {} rows, but {} has {}; they must agree.", name, array.rows(), other_name, other.rows());
  }
}

std::optional<BadValue> find_not_finite(Call& call, const ArrayView& array) {
  if (array.size() == 0) return {};
  if (array.device.is_gpu()) {
    call.watch(array);
    if (!call.saw_not_finite()) return {};
  }
  try {
    read_on_host(call, {array}, [&](const Chunk& chunk) {
      const Index i = first_not_finite_row(chunk.inputs[0], call.host().threads());
      if (i == chunk.rows) return;
      const Grid values(chunk.inputs[0]);
      Index j = 0;
      while (j + 1 < array.cols() && std::isfinite(values(i, j))) ++j;
      throw Found({chunk.first + i, j, values(i, j)});
    });
  } catch (const Found& found) {
    return found.bad;
  }
  return {};
}

void refuse_not_finite(const Call& call, std::string_view element, double value) {
  call.fail("{} is {}; values must be finite. Drop the row or fill the value in.", element,
            std::isnan(value) ? "NaN" : "infinite");
}

void require_finite(Call& call, std::string_view name, const ArrayView& array) {
  const std::optional<BadValue> bad = find_not_finite(call, array);
  if (!bad) return;
  const std::string column = array.ndim() > 1 ? fmt::format(", {}", bad->col) : "";
  refuse_not_finite(call, fmt::format("{}[{}{}]", name, bad->row, column), bad->value);
}

void require_own_elements(const Call& call, std::string_view name, const ArrayView& matrix) {
  const ArrayView lines = matrix.is_column_major() ? matrix.transposed() : matrix.as_matrix();
  const Index reach = (lines.cols() - 1) * std::abs(lines.strides[1]);
  if (matrix.size() > 0 &&
      ((lines.cols() > 1 && reach == 0) || (lines.rows() > 1 && std::abs(lines.strides[0]) <= reach))) {
    call.fail("{} repeats its elements (a stride is zero, or rows overlap); give it its own memory.", name);
  }
}

bool may_overlap(const ArrayView& a, const ArrayView& b) {
  if (a.size() == 0 || b.size() == 0 || a.device != b.device) return false;
  return bounds(a).first < bounds(b).second && bounds(b).first < bounds(a).second;
}

}  // namespace hr
