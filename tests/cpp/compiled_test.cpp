// The kernels that NVRTC compiles at run time.
#include <dlfcn.h>

#include <cstdlib>

#include "devices.h"
#include "moments/closure.h"
#include "moments/model.h"

namespace hr::test {
namespace {

using namespace moments;

TEST(Compiled, EveryKindOfBalanceCompiles) {
  void* library = dlopen("libheadrace_cuda.so", RTLD_NOW);
  ASSERT_NE(library, nullptr);
  auto* compile =
      reinterpret_cast<decltype(&headrace_cuda_compile_balance)>(dlsym(library, "headrace_cuda_compile_balance"));
  ASSERT_NE(compile, nullptr);
  setenv("HEADRACE_CACHE_DIR", (testing::TempDir() + "headrace-tests").c_str(), 1);  // NOLINT(concurrency-mt-unsafe)

  const std::string functions = "exp(x) + log(x) * sqrt(x) - sin(t) / cos(x) + tanh(x)**abs(x)";
  const std::vector<std::pair<Index, Balance>> balances{
      {2, {Method::qmom, functions}},
      {6, {.method = Method::qmom, .aggregation = "x + y", .breakage = "x"}},
      {5, {Method::hyqmom, "-k*x", {{"k", 1.0}}}},
      {7, {Method::hyqmom, "-x"}},
      {6, {Method::chyqmom, RayleighPlesset()}},
      {10, {Method::chyqmom, KellerMiksis{{.pressure = "abs(sin(t))"}, 10.0}}}};
  const Context context;
  const Call call("test", context);
  for (const auto& [count, balance] : balances) {
    const Closure closure = closure_for(call, ArrayView(nullptr, DType::float64, {count}), balance.method, {});
    const Model model(call, balance, closure);
    EXPECT_GT(compile({.closure = closure, .formulas = model.formulas}, model.program, 90), 1000);
  }
}

}  // namespace
}  // namespace hr::test
