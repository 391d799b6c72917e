#include "runtime/gpu.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "headrace/error.h"

namespace hr {
namespace {

struct Library {
  void* handle = nullptr;
  Gpu* gpu = nullptr;
  std::string status;
  pid_t process = getpid();
};

// Resolved on loading, while a relative path still means what it did.
const std::filesystem::path kLibraryPath = [] {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&find_gpu), &self);
  std::error_code ignored;
  return std::filesystem::absolute(self.dli_fname, ignored).replace_filename("libheadrace_cuda.so");
}();

Library open_library() {
  const auto failure = [](std::string status) { return Library{.status = std::move(status)}; };
  // The driver first: without it there is no reason to load a gigabyte of cuBLAS.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) return failure("no NVIDIA driver is installed");
  if (!std::filesystem::exists(kLibraryPath)) return failure("this build has no GPU library; build it with nvcc");
  void* handle = dlopen(kLibraryPath.c_str(), RTLD_NOW);
  if (handle == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps this text per thread
    return failure(fmt::format("CUDA's libraries did not load ({}); install headrace[cuda13]", dlerror()));
  }
  try {
    const auto start = reinterpret_cast<decltype(&headrace_cuda_start)>(dlsym(handle, "headrace_cuda_start"));
    return {.handle = handle, .gpu = start(), .status = ""};
  } catch (const DeviceError& error) {
    return failure(error.what());
  }
}

std::atomic<bool> opened{false};

const Library& library() {
  static const Library instance = open_library();
  opened = true;
  return instance;
}

}  // namespace

Gpu* find_gpu() { return library().process == getpid() ? library().gpu : nullptr; }

Gpu* started_gpu() { return opened ? find_gpu() : nullptr; }

std::string gpu_status() {
  const bool forked = library().gpu != nullptr && find_gpu() == nullptr;
  return forked ? "this process was forked after CUDA started; use the spawn start method" : library().status;
}

Gpu& gpu(Device device) {
  Gpu* const found = find_gpu();
  if (found == nullptr) {
    throw DeviceError(fmt::format(R"({} cannot be used: {}. device="cpu" needs no GPU.)", device.name(), gpu_status()));
  }
  if (device.index < 0 || device.index >= std::ssize(found->devices())) {
    throw DeviceError(fmt::format("{} does not exist: there are {} GPUs.", device.name(), found->devices().size()));
  }
  return *found;
}

void* gpu_symbol(const char* name) {
  void* symbol = dlsym(library().handle, name);
  if (symbol == nullptr) throw DeviceError(fmt::format("the GPU library lacks {}; reinstall headrace.", name));
  return symbol;
}

}  // namespace hr
