#include "expr/cuda/compiler.h"

#include <cuda.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "expr/disk_cache.h"
#include "headrace/error.h"
#include "runtime/cuda/driver.h"

namespace hr::expr::cuda {
namespace {

using hr::cuda::driver;
using hr::cuda::Library;

const Library& nvrtc() {
  static const Library library = [] {
    const Library own(fmt::format("libnvrtc.so.{}", CUDA_VERSION / 1000),
                      R"(expressions need it on a GPU: install headrace[cuda13], or use device="cpu")");
    // Some of its wheels do not look for their second library beside the first.
    int major = 0;
    int minor = 0;
    own.find<decltype(nvrtcVersion)>("nvrtcVersion")(&major, &minor);
    own.open_beside(fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
    return own;
  }();
  return library;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) {
    throw DeviceError(fmt::format("NVRTC failed: {}.", HR_FIND(nvrtc, nvrtcGetErrorString)(result)));
  }
}

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) hr::cuda::check(cudaErrorMemoryAllocation);
  const char* text = "an unknown error";
  HR_FIND(driver, cuGetErrorString)(result, &text);
  throw DeviceError(fmt::format("a compiled kernel failed: {}.", text));
}

std::string run_compiler(const std::string& source, std::span<const Header> headers,
                         const std::vector<const char*>& options) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(HR_FIND(nvrtc, nvrtcCreateProgram)(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                           texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            HR_FIND(nvrtc, nvrtcDestroyProgram));
  const auto read = [&](auto size_of, auto copy) {
    std::size_t size = 0;
    check(size_of(program, &size));
    std::string bytes(size, '\0');
    check(copy(program, bytes.data()));
    return bytes;
  };
  if (HR_FIND(nvrtc, nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    const std::string log = read(HR_FIND(nvrtc, nvrtcGetProgramLogSize), HR_FIND(nvrtc, nvrtcGetProgramLog));
    throw DeviceError(fmt::format("NVRTC could not compile a kernel: {:.2000}", log.c_str()));
  }
  return read(HR_FIND(nvrtc, nvrtcGetCUBINSize), HR_FIND(nvrtc, nvrtcGetCUBIN));
}

int current_capability() {
  int device = 0;
  int major = 0;
  int minor = 0;
  hr::cuda::check(cudaGetDevice(&device));
  hr::cuda::check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  hr::cuda::check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  return 10 * major + minor;
}

}  // namespace

std::string compile(const std::string& source, std::span<const Header> headers, int capability) {
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}", capability);
  // Contraction is left to explicit calls of fma, as on the CPU.
  const std::vector<const char*> options{architecture.c_str(), "--std=c++20", "--fmad=false"};
  int major = 0;
  int minor = 0;
  check(HR_FIND(nvrtc, nvrtcVersion)(&major, &minor));
  std::string key = fmt::format("{}.{} {}\n{}", major, minor, fmt::join(options, " "), source);
  for (const Header& header : headers) key.append(header.name).append(header.text);

  if (std::optional<std::string> code = find_cached(key)) return *std::move(code);
  std::string code = run_compiler(source, headers, options);
  keep_cached(key, code);
  return code;
}

Kernel::Kernel(const std::string& source, std::span<const Header> headers) {
  // Never destroyed: at exit, CUDA may have shut down first. A kernel belongs to no context, so cards share it.
  static auto& loaded = *new std::map<std::pair<int, std::string>, CUkernel>;
  static std::mutex mutex;
  const int capability = current_capability();
  const std::pair key(capability, source);
  std::unique_lock lock(mutex);
  if (!loaded.contains(key)) {
    lock.unlock();  // Threads compile side by side.
    const std::string code = compile(source, headers, capability);
    lock.lock();
    if (!loaded.contains(key)) {
      CUlibrary library = nullptr;
      CUkernel kernel = nullptr;
      check(HR_FIND(driver, cuLibraryLoadData)(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      check(HR_FIND(driver, cuLibraryGetKernel)(&kernel, library, "run"));
      loaded.emplace(key, kernel);
    }
  }
  handle_ = loaded.at(key);
}

void Kernel::launch(hr::cuda::Queue queue, Index blocks, int threads, std::span<void*> arguments) const {
  static const auto launch_kernel = HR_FIND(driver, cuLaunchKernel);
  check(launch_kernel(static_cast<CUfunction>(handle_), static_cast<unsigned>(blocks), 1, 1, threads, 1, 1, 0,
                      queue.stream, arguments.data(), nullptr));
}

}  // namespace hr::expr::cuda
