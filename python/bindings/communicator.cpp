// A communicator whose steps are Python's, on arrays that share the core's memory.
#include "headrace/communicator.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace hr::python {
namespace {

using Lent = nb::ndarray<nb::numpy>;
using Reduction = std::function<void(Lent)>;
using Broadcast = std::function<void(Lent, int)>;
using Parts = std::vector<std::pair<int, Lent>>;
using Exchange = std::function<std::function<void()>(Parts, Parts)>;

template <class T>
Lent lent(std::span<T> values) {
  const DType dtype = std::is_same_v<T, double> ? DType::float64 : DType::uint8;
  return to_numpy(Array(ArrayView(values.data(), dtype, {std::ssize(values)}), nullptr));
}

Parts lent(const Communicator::Transfers& transfers) {
  Parts parts;
  for (const auto& [peer, bytes] : transfers) parts.emplace_back(peer, lent(bytes));
  return parts;
}

auto on_numbers(const Reduction& step) {
  return [step](std::span<double> values) {
    const nb::gil_scoped_acquire gil;
    step(lent(values));
  };
}

Communicator from_steps(std::pair<int, int> place, std::pair<int, int> place_on_node, const Reduction& sum,
                        const Reduction& maximum, const Broadcast& broadcast, const Exchange& exchange) {
  return {place.first,
          place.second,
          place_on_node.first,
          place_on_node.second,
          on_numbers(sum),
          on_numbers(maximum),
          [broadcast](std::span<std::byte> bytes, int root) {
            const nb::gil_scoped_acquire gil;
            broadcast(lent(bytes), root);
          },
          [exchange](const Communicator::Transfers& sends, const Communicator::Transfers& receives) {
            const nb::gil_scoped_acquire gil;
            return exchange(lent(sends), lent(receives));
          }};
}

}  // namespace

void bind_communicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def(nb::new_([] { return Communicator(); }))
      .def(nb::new_(&from_steps));
}

}  // namespace hr::python
