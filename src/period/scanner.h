// Searches prepared curves on one device, a batch of rows and a window of frequencies at a time.
#pragma once

#include "period/axis.h"
#include "period/engine.h"

namespace hr::period {

/// Where some curves' results go, a row for each.
struct Destination {
  /// The spectrum and its extras, wherever they lie; none with `peaks`.
  std::vector<ArrayView> spectra;
  /// On the device.
  ArrayView records;
};

class Scanner {
 public:
  /// Takes the axis's arrays to the device.
  Scanner(Call& call, Engine& engine, const Request& request, const Axis& axis);

  /// What it keeps on a device, and the least that `run` takes beside the engine's.
  static Index resident_bytes(const Request& request, const Axis& axis, Device device);
  static Index least_bytes(const Request& request, Index frequencies, bool travels);

  /// Searches `curves`, which are those of `data` from `first` on, at one fdot. They have their grids and routes.
  /// `progress` hears how many are done.
  void run(const Prepared& data, int first, std::span<const Curve> curves, double fdot, const Destination& destination,
           const std::function<void(Index)>& progress);

 private:
  struct Pass;

  template <class T>
  const T* upload(std::span<const T> values);

  Call& call_;
  Engine& engine_;
  const Request& request_;
  const Axis& axis_;
  std::vector<double> intervals_;
  std::vector<Array> held_;
  Job job_;
  Picking picking_;
};

/// Ends in ascending order, of intervals that do not touch.
std::vector<double> merged(std::vector<std::pair<double, double>> intervals);

/// Copies records between the host and a device.
template <class T>
void copy_records(Call& call, const T* from, Device from_device, T* out, Device out_device, Index count) {
  static_assert(sizeof(T) % 4 == 0);
  const Shape words{count * Index{sizeof(T) / 4}};
  call.copy(ArrayView(const_cast<T*>(from), DType::int32, words, from_device),
            ArrayView(out, DType::int32, words, out_device));
}

}  // namespace hr::period
