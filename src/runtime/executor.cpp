#include "runtime/executor.h"

#include <fmt/format.h>

#include "headrace/error.h"
#include "runtime/host_memory.h"
#include "runtime/ledger.h"

namespace hr {

Array Executor::allocate(const Shape& shape, DType dtype) {
  const Index bytes = checked_bytes(shape, dtype);
  // Solvers plan before they allocate. This keeps the promise even if a plan is wrong.
  if (bytes > available()) {
    throw MemoryError(fmt::format("{} needs {} more bytes than the budget of {}; raise memory=.", device_.name(),
                                  bytes - available(), budget_));
  }
  std::shared_ptr<void> memory = acquire(bytes);
  void* const data = memory.get();
  in_use_ += bytes;
  count_memory(device_, bytes);
  auto release = [this, bytes, memory = std::move(memory)](void* /*data*/) {
    in_use_ -= bytes;
    count_memory(device_, -bytes);
  };
  return {ArrayView(data, dtype, shape, device_), std::shared_ptr<void>(data, std::move(release))};
}

Array Executor::zeros(const Shape& shape) {
  Array array = allocate(shape);
  assign(array, just(0.0));
  return array;
}

Array Executor::row(std::span<const double> values) {
  Array array = allocate({1, std::ssize(values)});
  copy(ArrayView(values.data(), array.shape), array);
  return array;
}

}  // namespace hr
