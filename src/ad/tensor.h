// Plain arrays on either processor: the values, coefficients and indices of which everything else is made.
// Nothing here checks its arguments.
#pragma once

#include <utility>
#include <vector>

#include "ad/engine.h"

namespace hr::ad {

/// All that an array is, apart from its elements.
struct Frame {
  Place place;
  DType dtype = DType::float64;
  Shape shape;

  int ndim() const { return shape.size(); }
  Index size() const;
  Frame with(const Shape& other) const { return {place, dtype, other}; }
  Frame with(DType other) const { return {place, other, shape}; }
  /// Of a list of so many integers, beside this array.
  Frame list(Index count) const { return {place, DType::int64, {count}}; }
};

/// A strided array that is not written to once it is shared, so that views are safe. It may have no memory: floats are
/// then one constant, and integers are a *ramp*, each the position `offset + strides . coordinates` itself.
struct Tensor : Frame {
  std::shared_ptr<void> memory;
  Index offset = 0;
  Shape strides;
  double constant = 0;

  static Tensor empty(const Frame& frame);
  static Tensor full(const Frame& frame, double value);
  /// Counts in C order.
  static Tensor ramp(const Frame& frame, Index first = 0);
  /// Someone else's memory, on the place's device.
  static Tensor borrow(const Place& place, const ArrayView& view);

  bool is_constant() const { return !memory && is_float(dtype); }
  bool is_constant(double value) const { return is_constant() && constant == value; }
  bool is_ramp() const { return !memory && !is_float(dtype); }
  bool is_contiguous() const;
  /// Whether both are the same view, so that their elements must be equal.
  bool is_same(const Tensor& other) const;
  template <class T>
  T* as() const {
    return static_cast<T*>(memory.get()) + offset;
  }
  void* data() const { return static_cast<char*>(memory.get()) + offset * hr::size_of(dtype); }

  // Views.
  Tensor broadcast(const Shape& to) const;
  Tensor sliced(int axis, Index first, Index count, Index step = 1) const;
  Tensor window(const Shape& corner, const Shape& extents) const;
  /// Without that axis.
  Tensor picked(int axis, Index place) const;
  Tensor permuted(const std::vector<int>& order) const;

  // Views if they can be, and otherwise copies.
  Tensor reshaped(const Shape& to) const;
  Tensor flat() const { return reshaped({size()}); }
  Tensor as_type(DType to) const;
  /// In C order, with memory.
  Tensor dense() const;
  /// On another place's device, or just with its threads and budget.
  Tensor at(const Place& other) const;

  Tensor copied(DType to) const;
  /// This array at `corner` in a larger one.
  Tensor padded(const Shape& corner, const Shape& to, double fill) const;
  /// A ramp, run on to a larger shape likewise.
  Tensor extended(const Shape& corner, const Shape& to) const;
};

/// Operands broadcast and have one type, but for `convert`. `out` may be one of them.
void write(const Tensor& out, Op op, std::initializer_list<Tensor> operands, double s = 1, double t = 1);
inline void write(const Tensor& out, const Tensor& from) { write(out, Op::convert, {from}); }
/// The same into a new array, which lies where the first operand does. Constants give a constant.
Tensor map(Op op, std::initializer_list<Tensor> operands, double s = 1, double t = 1);

/// A number of the same type, on the same device.
Tensor scalar(const Frame& like, double value);
Tensor integer(const Frame& like, Index value);

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
inline Tensor operator<(const Tensor& a, const Tensor& b) { return map(Op::less, {a, b}); }
inline Tensor operator<=(const Tensor& a, const Tensor& b) { return map(Op::less_equal, {a, b}); }
inline Tensor equals(const Tensor& a, const Tensor& b) { return map(Op::equal, {a, b}); }
inline Tensor differs(const Tensor& a, const Tensor& b) { return map(Op::not_equal, {a, b}); }
/// `mask` is 0 or 1, in any type.
Tensor choose(const Tensor& mask, const Tensor& yes, const Tensor& no);

template <class N>
concept Number = std::is_arithmetic_v<N>;

template <Number N>
Tensor like(const Tensor& other, N value) {
  return is_float(other.dtype) ? scalar(other, static_cast<double>(value)) : integer(other, static_cast<Index>(value));
}
Tensor operator+(const Tensor& a, Number auto b) { return a + like(a, b); }
Tensor operator-(const Tensor& a, Number auto b) { return a - like(a, b); }
Tensor operator*(const Tensor& a, Number auto b) { return a * like(a, b); }
Tensor operator/(const Tensor& a, Number auto b) { return a / like(a, b); }
Tensor operator+(Number auto a, const Tensor& b) { return like(b, a) + b; }
Tensor operator-(Number auto a, const Tensor& b) { return like(b, a) - b; }
Tensor operator*(Number auto a, const Tensor& b) { return like(b, a) * b; }
Tensor operator/(Number auto a, const Tensor& b) { return like(b, a) / b; }
Tensor operator<(const Tensor& a, Number auto b) { return a < like(a, b); }
Tensor operator<(Number auto a, const Tensor& b) { return like(b, a) < b; }
Tensor equals(const Tensor& a, Number auto b) { return equals(a, like(a, b)); }
Tensor differs(const Tensor& a, Number auto b) { return differs(a, like(a, b)); }
inline Tensor operator-(const Tensor& a) { return a * -1; }

/// Parts of one type and rank, side by side.
Tensor concatenated(const std::vector<Tensor>& parts, int axis);

// To and from the host. Both wait.
Tensor upload_bytes(const Place& place, const void* data, Index bytes);
template <Element T>
Tensor upload(const Place& place, const std::vector<T>& values) {
  Tensor tensor = Tensor::empty({place, dtype_of<T>, {std::ssize(values)}});
  engine_at(place).transfer(place, values.data(), tensor.data(), tensor.size() * Index{sizeof(T)});
  return tensor;
}
template <Element T>
std::vector<T> download(const Tensor& tensor) {
  const Tensor dense = tensor.as_type(dtype_of<T>).dense();
  std::vector<T> values(tensor.size());
  engine_at(dense.place).transfer(dense.place, dense.data(), values.data(), dense.size() * Index{sizeof(T)});
  return values;
}

}  // namespace hr::ad
