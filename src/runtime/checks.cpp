#include "runtime/checks.h"

#include <algorithm>
#include <cmath>

#include "runtime/pipeline.h"

namespace hr {
namespace {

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

void require_floats(const Call& call, std::string_view name, const ArrayView& array, int least, int most,
                    std::string_view expected) {
  if (array.ndim() < least || array.ndim() > most) {
    call.fail("{} has shape {}; it must be {}. Reshape your data.", name, array.shape.text(), expected);
  }
  if (array.dtype == DType::int64) call.fail("{} is int64; it must be float32 or float64.", name);
}

void require_same_rows(const Call& call, std::string_view name, const ArrayView& array, std::string_view other_name,
                       const ArrayView& other) {
  if (array && array.rows() != other.rows()) {
    call.fail("{} has {} rows, but {} has {}; they must agree.", name, array.rows(), other_name, other.rows());
  }
}

void require_finite(Call& call, std::string_view name, const ArrayView& array) {
  if (array.size() == 0) return;
  if (array.device.is_gpu()) {
    call.watch(array);
    if (!call.saw_not_finite()) return;
  }
  read_on_host(call, {array}, [&](const Chunk& chunk) {
    const Index i = first_not_finite_row(chunk.inputs[0], call.host().threads());
    if (i == chunk.rows) return;
    const Grid values(chunk.inputs[0]);
    Index j = 0;
    while (j + 1 < array.cols() && std::isfinite(values(i, j))) ++j;
    call.fail("{}[{}{}] is {}; values must be finite. Drop the row or fill the value in.", name, chunk.first + i,
              array.ndim() > 1 ? fmt::format(", {}", j) : "", std::isnan(values(i, j)) ? "NaN" : "infinite");
  });
}

bool may_overlap(const ArrayView& a, const ArrayView& b) {
  if (a.size() == 0 || b.size() == 0 || a.device != b.device) return false;
  return bounds(a).first < bounds(b).second && bounds(b).first < bounds(a).second;
}

}  // namespace hr
