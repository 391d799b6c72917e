// A search, with its options checked.
#pragma once

#include "period/records.h"
#include "runtime/call.h"

namespace hr::period {

struct Series;

struct Request {
  Settings settings;
  const SearchOptions& search;
  /// For `Settings::numbers`.
  std::vector<double> numbers;
  /// Only for `bls`.
  const BlsOptions* boxes = nullptr;
  /// Of `nufft`.
  double eps = 0;

  Request(const Call& call, Method method, const SearchOptions& search);

  Index peaks() const { return search.peaks.value_or(1); }
  bool has_peak_boxes() const { return boxes != nullptr && search.peaks; }
  int record_fields() const;
  /// The arrays that go with a spectrum.
  int extras() const {
    return settings.method == Method::nufft                        ? 1
           : boxes != nullptr && boxes->solutions && !search.peaks ? kBoxFields
                                                                   : 0;
  }
  DType dtype() const { return settings.is_double ? DType::float64 : DType::float32; }
};

Request request_for(const Call& call, const LombScargleOptions& options, const SearchOptions& search);
Request request_for(const Call& call, const BlsOptions& options, const SearchOptions& search);
Request request_for(const Call& call, const EntropyOptions& options, const SearchOptions& search);
Request request_for(const Call& call, const PdmOptions& options, const SearchOptions& search);

void check_series(const Call& call, const Series& curve);
void require_bounds(const Call& call, const Bounds& bounds);

}  // namespace hr::period
