#include "ad/border.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "runtime/call.h"
#include "runtime/gpu.h"

namespace hr::ad {
namespace {

void wait_for(const Place& place, void* stream) { engine_at(place).wait(place, stream); }

/// Like `place`, on another device.
Place beside(const Place& place, Device device) {
  return device == place.device ? place : Place{device, place.home, place.threads};
}

}  // namespace

Context for_lasting_arrays(const Context& context, Device home) {
  if (home.is_gpu() && context.stream != nullptr) wait_for({home}, context.stream);
  Context own = context;
  own.stream = nullptr;
  if (own.devices.size() > 1) {
    const auto gpu = std::ranges::find_if(context.devices, &Device::is_gpu);
    own.devices = {gpu == context.devices.end() ? Device::cpu() : *gpu};
  }
  return own;
}

Place lasting_place(Call& call, Device home) { return {call.device().device(), home, call.host().threads()}; }

Place choose_place(std::string_view name, const ArrayView& array, const Context& context) {
  const std::string full_name = fmt::format("ad.{}", name);
  const Context own = for_lasting_arrays(context, array.device);
  Call call(full_name, own);
  call.place({array}, 0);
  return lasting_place(call, array.device);
}

Place working_place(Call& call, Executor& worker) {
  return {worker.device(), worker.device(), call.host().threads(), &worker,
          worker.link() != nullptr ? worker.link()->stream(Link::Lane::compute) : nullptr};
}

DType float_type(std::string_view name, std::string_view argument, const ArrayView& array) {
  if (!array) fail(name, "{} is absent; it must be an array.", argument);
  if (is_complex(array.dtype)) fail(name, "{} is {}; it must be real.", argument, name_of(array.dtype));
  return array.dtype == DType::float32 || array.dtype == DType::uint8 ? DType::float32 : DType::float64;
}

Tensor receive(std::string_view name, const ArrayView& view, const Place& place, DType dtype) {
  if (view.device.is_gpu() && view.device != place.device && view.device != place.home) {
    fail(name, "the operands are on {} and {}; move them to one device.", place.device.name(), view.device.name());
  }
  const Tensor given = Tensor::borrow(beside(place, view.device), view);
  if (view.device != place.device) return given.at(place).as_type(dtype);
  Tensor copy = given.copied(dtype);
  wait_for(place, place.stream);
  return copy;
}

Tensor receive_integers(std::string_view name, std::string_view argument, const ArrayView& view, const Place& place) {
  if (!is_integer(view.dtype)) fail(name, "{} is {}; it must hold integers.", argument, name_of(view.dtype));
  return receive(name, view, place, DType::int64);
}

Tensor receive_mask(std::string_view name, const ArrayView& view, const Place& place, DType dtype) {
  const DType own = float_type(name, "the mask", view);
  return differs(receive(name, view, place, view.dtype == DType::uint8 ? dtype : own), 0).as_type(dtype);
}

template <class Failure>
void require_within(std::string_view name, std::string_view argument, const Tensor& integers, Index least,
                    Index bound) {
  if (integers.size() == 0 || (least_of(integers) >= least && greatest_of(integers) < bound)) return;
  const Tensor list = integers.flat();
  const Index first = least_of(nonzero((list < least) + (integer(list, bound) <= list)));
  fail<Failure>(name, "{}[{}] is {}; it must be at least {} and less than {}.", argument,
                subscripts(first, integers.shape), download<Index>(list.picked(0, first))[0], least, bound);
}
template void require_within<InputError>(std::string_view, std::string_view, const Tensor&, Index, Index);
template void require_within<IndexError>(std::string_view, std::string_view, const Tensor&, Index, Index);

Array deliver(const Tensor& tensor, DType dtype, const Context& context) {
  const Place& place = tensor.place;
  Array out = context.allocate ? context.allocate(tensor.shape, dtype, place.home)
                               : Array::empty(tensor.shape, dtype, place.home);
  if (tensor.size() == 0) return out;
  // The caller's allocator may hand out memory that work on its stream has yet to finish with.
  if (place.home.is_gpu() && context.stream != place.stream) wait_for(beside(place, place.home), context.stream);
  if (place.home == place.device) {
    write(Tensor::borrow(place, out), tensor);
    wait_for(place, place.stream);
  } else {
    const Tensor dense = tensor.as_type(out.dtype).dense();
    const Place gpu = place.device.is_gpu() ? place : beside(place, place.home);
    engine_at(gpu).transfer(gpu, dense.data(), out.data, out.bytes());
  }
  if (place.device.is_gpu()) gpu(place.device).trim(place.device);
  return out;
}

Matrix deliver(const Entries& rows, Index cols, const Context& context) {
  const DType integers = index_type(std::max({cols, rows.size() + 1, rows.rows() + 1}));
  Matrix matrix(deliver(rows.coef, context));
  const Place& place = rows.coef.place;
  matrix.indices = deliver(rows.index.at(place), integers, context);
  matrix.indptr = deliver(rows.starts.at(place), integers, context);
  matrix.width = cols;
  return matrix;
}

DType index_type(Index bound) {
  return bound <= std::numeric_limits<std::int32_t>::max() ? DType::int32 : DType::int64;
}

}  // namespace hr::ad
