// Where the caller's arrays come in, and results go out.
#pragma once

#include "ad/entries.h"
#include "ad/shapes.h"

namespace hr {
class Call;
}

namespace hr::ad {

/// For a call whose arrays outlive it: one device, on its default stream. Waits for the context's own stream.
Context for_lasting_arrays(const Context& context, Device home);
/// Of such a call, once it has been placed.
Place lasting_place(Call& call, Device home);
/// Both, for a call that has nothing else to do.
Place choose_place(std::string_view name, const ArrayView& array, const Context& context);
/// The call's working memory and stream, on the device of `worker`.
Place working_place(Call& call, Executor& worker);

/// The type in which such numbers are differentiated.
DType float_type(std::string_view name, std::string_view argument, const ArrayView& array);

/// A copy, which later writes to `view` do not reach.
Tensor receive(std::string_view name, const ArrayView& view, const Place& place, DType dtype);
/// As int64; refuses other numbers.
Tensor receive_integers(std::string_view name, std::string_view argument, const ArrayView& view, const Place& place);
/// Zeros and ones of this type, from any numbers.
Tensor receive_mask(std::string_view name, const ArrayView& view, const Place& place, DType dtype);
/// Throws `Failure` unless all integers are from `least` up to `bound`, naming the first that is not.
template <class Failure>
void require_within(std::string_view name, std::string_view argument, const Tensor& integers, Index least, Index bound);

/// From the context's allocator, at the tensor's home.
Array deliver(const Tensor& tensor, DType dtype, const Context& context);
inline Array deliver(const Tensor& tensor, const Context& context) { return deliver(tensor, tensor.dtype, context); }
Matrix deliver(const Entries& rows, Index cols, const Context& context);
/// int32 if it holds every number below `bound`.
DType index_type(Index bound);

}  // namespace hr::ad
