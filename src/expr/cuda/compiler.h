// Kernels that are compiled when they are needed, by NVRTC, and kept in memory and on disk.
#pragma once

#include <span>
#include <string>

#include "runtime/cuda/device.h"

namespace hr::expr::cuda {

struct Header {
  const char* name;
  const char* text;
};

/// Machine code for cards of a capability such as 90. It needs no card. Throws `DeviceError` if NVRTC is absent.
std::string compile(const std::string& source, std::span<const Header> headers, int capability);

/// The one `extern "C"` kernel of a source, named `run`, for the current device.
class Kernel {
 public:
  Kernel(const std::string& source, std::span<const Header> headers);

  /// `arguments` point to the kernel's.
  void launch(hr::cuda::Queue queue, Index blocks, int threads, std::span<void*> arguments) const;

 private:
  void* handle_ = nullptr;
};

}  // namespace hr::expr::cuda
