// The kernels that NVRTC compiles at run time.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "ad/plan/collection.h"
#include "ad/plan/recording.h"
#include "devices.h"
#include "expr/disk_cache.h"
#include "moments/closure.h"
#include "moments/model.h"

namespace hr::test {
namespace {

using namespace moments;

template <class Function>
Function* from_gpu_library(const char* name) {
  void* library = dlopen("libheadrace_cuda.so", RTLD_NOW);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}

std::filesystem::path use_cache(const std::string& name) {
  const std::string folder = testing::TempDir() + name;
  setenv("HEADRACE_CACHE_DIR", folder.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no other thread runs
  return folder;
}

TEST(Compiled, ADamagedOrUnwritableCacheIsAMiss) {
  const std::filesystem::path folder = use_cache("headrace-damaged");
  std::filesystem::remove_all(folder);
  expr::keep_cached("key", "machine code");
  EXPECT_EQ(expr::find_cached("key"), "machine code");
  EXPECT_FALSE(expr::find_cached("another key"));
  const std::filesystem::path file = *std::filesystem::directory_iterator(folder);
  for (std::uintmax_t size = std::filesystem::file_size(file); size-- > 0;) {
    std::filesystem::resize_file(file, size);
    EXPECT_FALSE(expr::find_cached("key"));
  }
  use_cache("headrace-damaged/" + file.filename().string() + "/below-a-file");
  expr::keep_cached("key", "machine code");
  EXPECT_FALSE(expr::find_cached("key"));
}

TEST(Compiled, EveryKindOfSweepCompiles) {
  using namespace ad;
  auto* compile = from_gpu_library<decltype(headrace_cuda_compile_sweep)>("headrace_cuda_compile_sweep");
  ASSERT_NE(compile, nullptr);
  use_cache("headrace-tests");
  const ad::Scheme scheme = [](const std::vector<Dual>& u, const std::vector<Dual>& args) {
    const Dual x = pad(u[0], {{1, 0}, {0, 0}})[{Slice{.stop = -1}}] * args[0];
    Dual y = maximum(x, u[0]) / minimum(hypot(x, u[0]), arctan2(x, u[0])) - where((x < 1) | (x <= 0), power(x, x), -x);
    for (Dual (*function)(const Dual&) : std::initializer_list<Dual (*)(const Dual&)>{
             abs,    sqrt,   cbrt,   exp,     expm1,   log,     log1p, sin,  cos,   tan,  sinh,  cosh, tanh,
             arcsin, arccos, arctan, arcsinh, arccosh, arctanh, erf,   sign, floor, ceil, trunc, rint}) {
      y += function(u[0]);
    }
    return std::vector{where(equal(x, 2) & isnan(x), y.astype(DType::float32), y)};
  };
  for (const DType dtype : {DType::float32, DType::float64}) {
    const Frame grid{{}, dtype, {20, 20}};
    const Recording recording = record("test", scheme, {Tensor::empty(grid), scalar({}, 0)}, 1, 1);
    Passes passes(recording, Index{1} << 20);
    Pool pool(passes);
    passes.cover(recording.results[0], passes.add_array(), 0, 0);
    EXPECT_EQ(passes.all().size(), 2);
    for (ad::Pass& pass : passes.all()) {
      pool.take(pass, dtype);
      EXPECT_GT(compile(pass.sweep, dtype == DType::float32 ? 80 : 90), 1000);
    }
  }
}

TEST(Compiled, EveryKindOfBalanceCompiles) {
  auto* compile = from_gpu_library<decltype(headrace_cuda_compile_balance)>("headrace_cuda_compile_balance");
  ASSERT_NE(compile, nullptr);
  use_cache("headrace-tests");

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
