// Fits a noisy surface, saves the model, and predicts from the saved copy.
#include <headrace/headrace.h>

#include <cmath>
#include <filesystem>
#include <iostream>
#include <random>
#include <vector>

namespace {

float surface(float u, float v) { return std::sin(2 * u) * std::cos(v); }

int run(const std::filesystem::path& path) {
  constexpr hr::Index kRows = 20000;
  std::mt19937 generator(0);
  std::uniform_real_distribution<float> place(-2, 2);
  std::normal_distribution<float> noise(0, 0.1F);
  std::vector<float> x;
  std::vector<float> y;
  for (hr::Index i = 0; i < kRows; ++i) {
    const float u = place(generator);
    const float v = place(generator);
    x.insert(x.end(), {u, v});
    y.push_back(surface(u, v) + noise(generator));
  }

  hr::kernel::KernelRidge model({.kernel = hr::kernel::Gaussian(0.8), .centers = 300, .random_state = 0});
  model.fit({x.data(), {kRows, 2}}, {y.data(), {kRows}});
  model.save(path);

  const std::vector<float> query{0.7F, -0.3F};
  const hr::Array prediction = hr::kernel::KernelRidge::load(path).predict({query.data(), {1, 2}});
  const float predicted = prediction.as<float>()[0];
  const float truth = surface(query[0], query[1]);
  std::cout << "after " << model.model().n_iter << " steps: " << predicted << ", against the true " << truth << '\n';
  return std::abs(predicted - truth) < 0.02F ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc > 1 ? argv[1] : "surface.hr");
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
