// Strided arrays on the host or on a GPU.
#pragma once

#include <algorithm>
#include <array>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace hr {

using Index = std::int64_t;

enum class DType : std::uint8_t { float32, float64, int64, int32, complex64, complex128, uint8 };

template <class T>
concept Element = std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, Index> ||
                  std::is_same_v<T, std::int32_t> || std::is_same_v<T, std::complex<float>> ||
                  std::is_same_v<T, std::complex<double>> || std::is_same_v<T, std::uint8_t>;

template <Element T>
inline constexpr DType dtype_of =
    sizeof(T) == 1                ? DType::uint8
    : std::is_integral_v<T>       ? (sizeof(T) == 4 ? DType::int32 : DType::int64)
    : std::is_floating_point_v<T> ? (sizeof(T) == 4 ? DType::float32 : DType::float64)
                                  : (sizeof(T) == 8 ? DType::complex64 : DType::complex128);

constexpr bool is_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }
constexpr bool is_integer(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }
constexpr bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }
/// The type of a complex number's parts; any other type itself.
constexpr DType real_type(DType dtype) {
  return dtype == DType::complex64 ? DType::float32 : dtype == DType::complex128 ? DType::float64 : dtype;
}
constexpr Index size_of(DType dtype) {
  if (dtype == DType::uint8) return 1;
  return dtype == DType::float32 || dtype == DType::int32 ? 4 : dtype == DType::complex128 ? 16 : 8;
}
std::string_view name_of(DType dtype);

struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };
  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// "cpu", "cuda" or "cuda:1".
  static Device parse(std::string_view text);

  bool is_gpu() const { return kind == Kind::cuda; }
  std::string name() const;
  friend bool operator==(Device, Device) = default;
};

/// Extents or strides, one per axis.
class Shape {
 public:
  static constexpr int kMaxAxes = 8;

  Shape() = default;
  Shape(std::initializer_list<Index> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const Index> values) : size_(static_cast<int>(values.size())) {
    if (values.size() > kMaxAxes) refuse(values.size());
    std::ranges::copy(values, values_.begin());
  }

  int size() const { return size_; }
  Index operator[](int axis) const { return values_[axis]; }
  Index& operator[](int axis) { return values_[axis]; }
  const Index* begin() const { return values_.data(); }
  const Index* end() const { return values_.data() + size_; }
  /// As Python prints a tuple.
  std::string text() const;
  friend bool operator==(const Shape&, const Shape&) = default;

 private:
  [[noreturn]] static void refuse(std::size_t axes);

  std::array<Index, kMaxAxes> values_{};
  int size_ = 0;
};

/// Someone else's array. Like a pointer, a view does not make its elements constant: calls write only to
/// arguments named `out`, or where an option says so. A default view stands for an absent argument.
struct ArrayView {
  void* data = nullptr;
  DType dtype = DType::float64;
  Device device;
  Shape shape;
  Shape strides;  ///< In elements; may be zero or negative.

  ArrayView() = default;
  /// An array in C order.
  ArrayView(void* data, DType dtype, const Shape& shape, Device device = {});
  template <Element T>
  ArrayView(const T* data, const Shape& shape, Device device = {})
      : ArrayView(const_cast<T*>(data), dtype_of<T>, shape, device) {}

  explicit operator bool() const { return data != nullptr || ndim() > 0; }
  int ndim() const { return shape.size(); }
  Index size() const;
  Index bytes() const { return size() * size_of(dtype); }
  bool is_contiguous() const;
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  /// A contiguous array as a vector.
  ArrayView flat() const;

  // The rest treats a vector as a matrix of one column.
  Index rows() const { return shape[0]; }
  Index cols() const { return ndim() > 1 ? shape[1] : 1; }
  ArrayView as_matrix() const;
  ArrayView transposed() const;
  ArrayView diagonal() const;
  /// Up to `count` rows or columns, from `first` on.
  ArrayView slice_rows(Index first, Index count) const;
  ArrayView slice_cols(Index first, Index count) const;
  /// Whether neighbours in a column are closer in memory than neighbours in a row.
  bool is_column_major() const;
};

// A small call takes hundreds of views, so these are inline.

inline ArrayView::ArrayView(void* data, DType dtype, const Shape& shape, Device device)
    : data(data), dtype(dtype), device(device), shape(shape), strides(shape) {
  Index stride = 1;
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
}

inline Index ArrayView::size() const {
  Index product = *this ? 1 : 0;
  for (const Index extent : shape) product *= extent;
  return product;
}

inline bool ArrayView::is_contiguous() const {
  Index stride = 1;
  for (int axis = ndim() - 1; axis >= 0; --axis) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

inline ArrayView ArrayView::flat() const { return *this ? ArrayView(data, dtype, {size()}, device) : ArrayView(); }

inline ArrayView ArrayView::as_matrix() const {
  ArrayView view = *this;
  if (ndim() == 1) {
    view.shape = {shape[0], 1};
    view.strides = {strides[0], 1};
  }
  return view;
}

inline ArrayView ArrayView::transposed() const {
  ArrayView view = as_matrix();
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

inline ArrayView ArrayView::diagonal() const {
  ArrayView view = *this;
  view.shape = {std::min(shape[0], shape[1])};
  view.strides = {strides[0] + strides[1]};
  return view;
}

inline ArrayView ArrayView::slice_rows(Index first, Index count) const {
  if (!*this) return {};
  ArrayView view = *this;
  view.shape[0] = std::clamp<Index>(rows() - first, 0, count);
  if (view.size() > 0) view.data = as<char>() + first * strides[0] * size_of(dtype);
  return view;
}

inline ArrayView ArrayView::slice_cols(Index first, Index count) const {
  return transposed().slice_rows(first, count).transposed();
}

inline bool ArrayView::is_column_major() const {
  return ndim() == 2 && rows() > 1 && cols() > 1 && std::abs(strides[0]) < std::abs(strides[1]);
}

/// A view that keeps its memory alive. Copies share the elements.
class Array : public ArrayView {
 public:
  Array() = default;
  Array(const ArrayView& view, std::shared_ptr<void> owner) : ArrayView(view), owner_(std::move(owner)) {}

  /// Uninitialised, in C order.
  static Array empty(const Shape& shape, DType dtype, Device device = {});

 private:
  std::shared_ptr<void> owner_;
};

/// A page-locked host array, which a GPU reads without staging. A plain one where there is no GPU.
Array pinned_empty(const Shape& shape, DType dtype);

}  // namespace hr
