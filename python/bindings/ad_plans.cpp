// Plans. A call may take no longer on a GPU than Python needs to look at its arguments, hence `Shortcut`.
#include <nanobind/stl/function.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings.h"
#include "headrace/ad_plan.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using ad::Dual;
using ad::Plan;
using Objects = std::vector<nb::object>;

/// Numbers come first: finding that one is no array takes microseconds.
using Arguments = std::vector<std::variant<double, AnyArray>>;

std::vector<ad::Argument> arguments_from(const Arguments& given) {
  std::vector<ad::Argument> all;
  for (const auto& argument : given) {
    const auto* array = std::get_if<AnyArray>(&argument);
    all.push_back(array != nullptr ? ad::Argument(view(*array)) : ad::Argument(std::get<double>(argument)));
  }
  return all;
}

/// What a value must have in common with an earlier one. It may refuse one that would do, but never the reverse.
// NOLINTBEGIN(misc-no-recursion): as deep as the earlier value
struct Likeness {
  enum class Kind : std::uint8_t { same, leaf, container };

  Kind kind = Kind::same;
  nb::object model;  ///< The value itself if it must be the same, or else its type.
  Objects keys;      ///< Of a container's items, or a leaf's attributes.
  Objects attributes;
  std::vector<Likeness> items;

  /// Adds the value's leaves.
  bool matches(nb::handle value, Objects& leaves) const {
    if (!(kind == Kind::same ? value : value.type()).is(model)) return false;
    if (kind == Kind::container) return holds_items(value, leaves);
    leaves.push_back(nb::borrow(value));
    return std::ranges::equal(keys, attributes, [&](nb::handle name, nb::handle expected) {
      return nb::getattr(value, name).equal(expected);
    });
  }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(model.ptr());
    for (const Likeness& item : items) {
      if (const int result = item.traverse(visit, arg)) return result;
    }
    return 0;
  }

 private:
  bool holds_items(nb::handle value, Objects& leaves) const {
    if (nb::isinstance<nb::tuple>(value) || nb::isinstance<nb::list>(value)) {
      if (nb::len(value) != items.size()) return false;
      for (std::size_t k = 0; k < items.size(); ++k) {
        if (!items[k].matches(nb::object(value[k]), leaves)) return false;
      }
      return true;
    }
    static const nb::handle kAttributes = PyUnicode_InternFromString("__dict__");
    const nb::object table =
        nb::isinstance<nb::dict>(value) ? nb::borrow(value) : nb::getattr(value, kAttributes, nb::none());
    if (!nb::isinstance<nb::dict>(table) || nb::len(table) != items.size()) return false;
    for (std::size_t k = 0; const auto& [key, item] : nb::borrow<nb::dict>(table)) {
      if (!key.equal(keys.at(k)) || !items[k].matches(item, leaves)) return false;
      ++k;
    }
    return true;
  }
};
// NOLINTEND(misc-no-recursion)

/// A call of a plan with arguments like those of an earlier one.
struct Shortcut {
  Plan plan;
  Likeness likeness;  ///< Of the unknowns and the arguments together, whose first leaves are the unknowns.
  std::size_t unknowns = 0;
  std::vector<std::optional<std::size_t>> inputs;  ///< The leaf of each that is read.
  nb::object exported;                             ///< An array as the core takes it, or None if it must be converted.
  nb::object stream;                               ///< The caller's, at present.
  Objects makers;                                  ///< Of the results.
  nb::object address;                              ///< Of a result on a GPU; None on the host.

  std::optional<Objects> operator()(nb::handle given, std::optional<int> threads) const {
    Objects leaves;
    if (!likeness.matches(given, leaves)) return std::nullopt;
    std::vector<AnyArray> held;
    const auto view_of = [&](nb::handle array) {
      return nb::try_cast(exported(array), held.emplace_back(), false) && held.back().is_valid()
                 ? std::optional(view(held.back()))
                 : std::nullopt;
    };
    std::vector<ArrayView> u;
    for (const nb::object& leaf : std::span(leaves).first(unknowns)) {
      const std::optional<ArrayView> array = view_of(leaf);
      if (!array) return std::nullopt;
      u.push_back(*array);
    }
    std::vector<ad::Argument> args;
    for (const std::optional<std::size_t>& leaf : inputs) {
      if (!leaf || nb::isinstance<nb::float_>(leaves[*leaf])) {
        args.emplace_back(leaf ? nb::cast<double>(leaves[*leaf]) : 0.0);
      } else if (const std::optional<ArrayView> array = view_of(leaves[*leaf])) {
        args.emplace_back(*array);
      } else {
        return std::nullopt;
      }
    }
    Objects results;
    std::vector<void*> outputs;
    for (const nb::object& make : makers) {
      const nb::object& result = results.emplace_back(make());
      outputs.push_back(address_of(address.is_none() ? result : address(result)));
    }

    // NOLINTNEXTLINE(performance-no-int-to-ptr): how Python holds a stream
    Context context{.devices = {}, .threads = threads, .stream = reinterpret_cast<void*>(nb::cast<Index>(stream()))};
    std::size_t next = 0;
    context.allocate = [&](const Shape& shape, DType dtype, Device device) {
      return Array(ArrayView(outputs.at(next++), dtype, shape, device), nullptr);
    };
    {
      const GilRelease release;
      plan(u, args, context);
    }
    return results;
  }
};

/// For the garbage collector: a function or a class among the arguments may refer to the plan.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<Shortcut>(self)->likeness.traverse(visit, arg) : 0;
}

void bind_shortcut(nb::module_& module) {
  using Kind = Likeness::Kind;
  nb::class_<Likeness>(module, "Likeness")
      .def_static(
          "same", [](nb::object value) { return Likeness{Kind::same, std::move(value)}; }, "value"_a.none())
      .def_static("leaf",
                  [](nb::object type, Objects names, Objects values) {
                    return Likeness{Kind::leaf, std::move(type), std::move(names), std::move(values)};
                  })
      .def_static("container", [](nb::object type, Objects keys, std::vector<Likeness> items) {
        return Likeness{Kind::container, std::move(type), std::move(keys), {}, std::move(items)};
      });
  static const std::array<PyType_Slot, 2> kSlots{{{Py_tp_traverse, reinterpret_cast<void*>(&traverse)}, {}}};
  nb::class_<Shortcut>(module, "Shortcut", nb::type_slots(kSlots.data()))
      .def(nb::init<Plan, Likeness, std::size_t, std::vector<std::optional<std::size_t>>, nb::object, nb::object,
                    Objects, nb::object>(),
           "plan"_a, "likeness"_a, "unknowns"_a, "inputs"_a, "exported"_a, "stream"_a, "makers"_a, "address"_a.none())
      .def("__call__", &Shortcut::operator(), "given"_a, "threads"_a.none());
}

}  // namespace

void bind_ad_plans(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def(
          "__call__",
          [](const Plan& plan, const std::vector<AnyArray>& u, const Arguments& args, const Context& context) {
            plan(views(u), arguments_from(args), context);
          },
          WithoutGil())
      .def(
          "indptr", [](const Plan& plan, const Context& context) { plan.indptr(context); }, WithoutGil())
      .def(
          "indices", [](const Plan& plan, const Context& context) { plan.indices(context); }, WithoutGil())
      .def_prop_ro("shape", [](const Plan& plan) { return std::tuple(plan.shape()[0], plan.shape()[1]); })
      .def("reads", &Plan::reads)
      .def_prop_ro("is_fixed", &Plan::is_fixed)
      .def_prop_ro("why_not_fused", &Plan::why_not_fused);
  define_ad(module, "compile",
            [](const std::function<std::vector<Dual>(std::vector<Dual>, std::vector<Dual>)>& scheme,
               const std::vector<AnyArray>& u0, const Arguments& args,
               const Context& context) { return ad::compile(scheme, views(u0), arguments_from(args), context); });
  bind_shortcut(module);
}

}  // namespace hr::python
