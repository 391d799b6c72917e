// A callable that is passed down, without std::function's copy on the heap.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace hr {

template <class Signature>
class FunctionRef;

/// As C++26's `std::function_ref`. It does not own the callable, so it is for parameters only.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::same_as<Callable, FunctionRef> && std::is_invocable_r_v<Result, const Callable&, Arguments...>)
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): a lambda is passed as it is
      : callable_(std::addressof(callable)), call_([](const void* own, Arguments... arguments) {
          return static_cast<Result>((*static_cast<const Callable*>(own))(std::forward<Arguments>(arguments)...));
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, std::forward<Arguments>(arguments)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace hr
