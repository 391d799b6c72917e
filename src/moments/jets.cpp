#include <cmath>

#include "headrace/moments_flow.h"
#include "moments/closure.h"

namespace hr::moments {

Array crossing_jets(Index n, int dims, std::optional<Index> width, DType dtype) {
  const Context context{.devices = {Device::cpu()}};
  Call call("moments.crossing_jets", context);
  if (n < 0) call.fail("n is {}; it must be zero or more.", n);
  if (dims < 1 || dims > 3) call.fail("dims is {}; it must be 1, 2 or 3.", dims);
  const Index filled = width.value_or(n / 8);
  if (filled < 0 || filled > n / 2) call.fail("width is {}; it must be from 0 to half of n, {}.", filled, n / 2);
  if (!is_float(dtype)) call.fail("dtype is {}; it must be float32 or float64.", name_of(dtype));
  call.place({}, 0);

  struct Jet {
    Index first;
    double density;
    double speed;
    std::vector<double> picks;  // The y-velocity is half the speed, plus one of these.
  };
  const std::vector<double> planar{0.01, -1};
  const Jet slow{0, 1, 0.01, dims == 3 ? std::vector<double>{0.01, -1, 1, -1} : planar};
  const Jet fast{n - filled, 0.5, 1, dims == 3 ? std::vector<double>{1, -1} : planar};

  const Closure closure = *factored_closure(std::array{5, 10, 16}[dims - 1], dtype);
  const std::vector<Index> exponents = exponents_of(closure);
  Array m = Array::empty({closure.moments, n}, dtype);
  call.host().assign(m, just(0.0));
  for (const Jet& jet : {slow, fast}) {
    for (Index a = 0; a < closure.moments; ++a) {
      double sum = 0;
      for (const double pick : jet.picks) {
        const std::array velocity{jet.speed, jet.speed / 2 + pick, 0.0};
        double term = jet.density / static_cast<double>(jet.picks.size());
        for (int i = 0; i < dims; ++i) term *= std::pow(velocity[i], exponents[a * dims + i]);
        sum += term;
      }
      call.host().assign(m.slice_rows(a, 1).slice_cols(jet.first, filled), just(sum));
    }
  }
  return m;
}

}  // namespace hr::moments
