// Bratu's equation, -Laplacian(u) = exp(u) on [-1/2, 1/2]^2, whose solution is ln(8 / (1 + r^2)^2).
#include <headrace/headrace.h>

#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  namespace ad = hr::ad;
  constexpr hr::Index n = 127;
  constexpr double h = 1.0 / (n + 1);
  std::vector<double> values;
  for (hr::Index i = 0; i < n + 2; ++i) {
    for (hr::Index j = 0; j < n + 2; ++j) {
      values.push_back(std::log(8 / std::pow(1 + std::pow(i * h - 0.5, 2) + std::pow(j * h - 0.5, 2), 2)));
    }
  }
  const ad::Dual exact = hr::ArrayView(values.data(), {n + 2, n + 2});
  const std::vector<ad::Key> inner{ad::Slice{1, -1}, ad::Slice{1, -1}};
  const hr::Index axes[] = {1, 0, 0, 1};

  const auto f = [&](const ad::Dual& u) {
    ad::Dual whole = exact;  // Of which the outer ring stays.
    whole.set(inner, u);
    return -sum(diff2(whole, hr::ArrayView(axes, {2, 2}), h), 0)[inner] - exp(u);
  };
  const std::vector<double> start(n * n);
  const ad::NewtonResult result = ad::newton(f, hr::ArrayView(start.data(), {n, n}));

  const hr::Array error = max(abs(result.x[0] - exact[inner])).value();
  std::printf("%d steps; largest error %.4e\n", static_cast<int>(result.n_iter()), *error.as<double>());
}
