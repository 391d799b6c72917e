// Checks of arguments that every solver makes. Each throws `InputError` in the call's name.
#pragma once

#include <string>

#include "headrace/matrix.h"
#include "runtime/call.h"

namespace hr {

/// Both must also be finite.
void require_positive(const Call& call, std::string_view name, double value);
void require_not_negative(const Call& call, std::string_view name, double value);

void require_finite(const Call& call, std::string_view name, double value);
void require_at_least(const Call& call, std::string_view name, Index value, Index least);

template <class Number>
void require_within(const Call& call, std::string_view name, Number value, std::type_identity_t<Number> least,
                    std::type_identity_t<Number> most) {
  if (!(value >= least && value <= most)) call.fail("{} is {}; it must be from {} to {}.", name, value, least, most);
}

/// Both name the first entry that fails.
void require_all_positive(const Call& call, std::string_view name, std::span<const double> values);
void require_all_finite(const Call& call, std::string_view name, std::span<const double> values);

/// A float32 or float64 array with `least` to `most` axes. `expected` describes its shape, as in "(rows, features)".
void require_floats(const Call& call, std::string_view name, const ArrayView& array, int least, int most,
                    std::string_view expected);

/// `array` has one row for each of `other`'s. Absent arrays pass.
void require_same_rows(const Call& call, std::string_view name, const ArrayView& array, std::string_view other_name,
                       const Matrix& other);

/// No NaN and no infinity; names the first. Absent arrays pass. The call must have been placed.
void require_finite(Call& call, std::string_view name, const ArrayView& array);

struct BadValue {
  Index row = 0;
  Index col = 0;
  double value = 0;
};
/// The two halves of `require_finite`.
std::optional<BadValue> find_not_finite(Call& call, const ArrayView& array);
[[noreturn]] void refuse_not_finite(const Call& call, std::string_view element, double value);

/// No two elements of a matrix that is to be written share their memory.
void require_own_elements(const Call& call, std::string_view name, const ArrayView& matrix);

/// Whether two arrays have memory in common, judged by their bounds.
bool may_overlap(const ArrayView& a, const ArrayView& b);

}  // namespace hr
