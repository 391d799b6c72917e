// The array type of hr.ad, and its functions.
#include "headrace/ad.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace hr::python {
namespace {

using namespace nb::literals;
using ad::Dual;

using SomeAxes = std::optional<std::vector<int>>;
using SliceParts = std::tuple<std::optional<Index>, std::optional<Index>, Index>;
/// None is a new axis, and any text an ellipsis.
using AnyKey = std::optional<std::variant<Index, SliceParts, std::string_view, AnyArray>>;

std::vector<ad::Key> keys_from(const std::vector<AnyKey>& given) {
  std::vector<ad::Key> keys;
  for (const AnyKey& key : given) {
    if (!key) {
      keys.emplace_back(ad::NewAxis());
    } else if (const auto* place = std::get_if<Index>(&*key)) {
      keys.emplace_back(*place);
    } else if (const auto* slice = std::get_if<SliceParts>(&*key)) {
      keys.emplace_back(std::make_from_tuple<ad::Slice>(*slice));
    } else if (const auto* array = std::get_if<AnyArray>(&*key)) {
      keys.emplace_back(view(*array));
    } else {
      keys.emplace_back(ad::Ellipsis());
    }
  }
  return keys;
}

DType float_named(std::string_view name) { return name == "float32" ? DType::float32 : DType::float64; }

/// Python has the results already, from its allocator.
template <class Result, class... Arguments>
auto for_effect(Result (*function)(Arguments...)) {
  return [function](Arguments... arguments) { function(arguments...); };
}
template <class Result, class... Arguments>
auto for_effect(Result (Dual::*method)(Arguments...) const) {
  return [method](const Dual& x, Arguments... arguments) { (x.*method)(arguments...); };
}

void bind_array(nb::module_& module) {
  nb::class_<ad::SimplifyOptions>(module, "SimplifyOptions")
      .def(nb::init<ad::Tolerance, ad::Tolerance, bool, std::optional<Index>>(), "atol"_a, "rtol"_a, "drop_zeros"_a,
           "width"_a.none());
  nb::enum_<ad::Solver>(module, "LinearSolver")
      .value("auto", ad::Solver::automatic)
      .value("multigrid", ad::Solver::multigrid)
      .value("direct", ad::Solver::direct)
      .value("callable", ad::Solver::callable);

  nb::class_<Dual> dual(module, "Dual");
  dual.def(nb::init<double>())
      .def_static("typed", [](double value, std::string_view dtype) { return Dual(value, float_named(dtype)); })
      .def_static(
          "of", [](const AnyArray& values) { return Dual(view(values)); }, WithoutGil())
      .def_prop_ro("shape", [](const Dual& x) { return std::vector<Index>(x.shape().begin(), x.shape().end()); })
      .def_prop_ro("dtype", [](const Dual& x) { return name_of(x.dtype()); })
      .def_prop_ro("device", [](const Dual& x) { return nb::str(x.device().name().c_str()); })
      .def_prop_ro("n_vars", &Dual::n_vars)
      .def_prop_ro("order", &Dual::order)
      .def_prop_ro("is_recorded", &Dual::is_recorded)
      .def("detached", &Dual::detached)
      .def(
          "truth", [](const Dual& x, const Context& context) { ad::Mask(x).value(context); }, WithoutGil())
      .def(
          "get", [](const Dual& x, const std::vector<AnyKey>& keys) { return x[keys_from(keys)]; }, WithoutGil())
      .def(
          "with_set",
          [](Dual x, const std::vector<AnyKey>& keys, const Dual& values) {
            x.set(keys_from(keys), values);
            return x;
          },
          WithoutGil())
      .def(
          "astype", [](const Dual& x, std::string_view dtype) { return x.astype(float_named(dtype)); }, WithoutGil())
      .def("simplify", &Dual::simplify, WithoutGil())
      .def("is_elliptic", &Dual::is_elliptic, WithoutGil())
      .def(
          "jvp", [](const Dual& x, const AnyArray& h, const Context& context) { x.jvp(view(h), context); },
          WithoutGil())
      .def(
          "vjp", [](const Dual& x, const AnyArray& w, const Context& context) { x.vjp(view(w), context); },
          WithoutGil())
      .def("solve", for_effect(&Dual::solve), WithoutGil())
      .def("triplets", for_effect(&Dual::triplets), WithoutGil());
  for (const auto& [name, method] : {std::pair{"value", &Dual::value},
                                     {"coef", &Dual::coef},
                                     {"index", &Dual::index},
                                     {"to_dense", &Dual::to_dense},
                                     {"gradient", &Dual::gradient},
                                     {"solve_stationary", &Dual::solve_stationary},
                                     {"solve_weak_form", &Dual::solve_weak_form}}) {
    dual.def(name, for_effect(method), WithoutGil());
  }
  for (const auto& [name, method] : {std::pair{"to_csr", &Dual::to_csr}, {"hessian", &Dual::hessian}}) {
    dual.def(name, for_effect(method), WithoutGil());
  }

  define_ad(module, "simplify",
            [](const AnyArray& coef, const AnyArray& index, const ad::SimplifyOptions& options,
               const Context& context) { ad::simplify(view(coef), view(index), options, context); });
  define_ad(module, "variables",
            [](const std::vector<AnyArray>& arrays, Index start, int order, const Context& context) {
              return ad::variables(views(arrays), {start, order}, context);
            });
  define_ad(
      module, "array",
      [](const AnyArray& value, const AnyArray& coef, const AnyArray& index, std::optional<Index> n_vars,
         const Context& context) { return ad::array(view(value), view(coef), view(index), n_vars, context); },
      "value"_a, "coef"_a, "index"_a, "n_vars"_a.none(), "context"_a);
  define_ad(module, "constant",
            [](const AnyArray& values, const Context& context) { return ad::constant(view(values), context); });
  define_ad(module, "full_like", [](const Dual& like, const Dual& fill, const std::vector<Index>& shape) {
    return ad::full_like(like, fill, Shape(shape));
  });
}

void bind_functions(nb::module_& module) {
  using Unary = std::pair<const char*, Dual (*)(const Dual&)>;
  for (const auto& [name, function] : std::initializer_list<Unary>{
           {"negative", ad::operator-}, {"absolute", &ad::abs},    {"square", &ad::square},   {"reciprocal", &ad::reciprocal},
           {"sqrt", &ad::sqrt},          {"cbrt", &ad::cbrt},       {"exp", &ad::exp},         {"expm1", &ad::expm1},
           {"log", &ad::log},            {"log1p", &ad::log1p},     {"sin", &ad::sin},         {"cos", &ad::cos},
           {"tan", &ad::tan},            {"sinh", &ad::sinh},       {"cosh", &ad::cosh},       {"tanh", &ad::tanh},
           {"arcsin", &ad::arcsin},      {"arccos", &ad::arccos},   {"arctan", &ad::arctan},   {"arcsinh", &ad::arcsinh},
           {"arccosh", &ad::arccosh},    {"arctanh", &ad::arctanh}, {"erf", &ad::erf}, {"sign", &ad::sign}, {"floor", &ad::floor}, {"ceil", &ad::ceil}, {"trunc", &ad::trunc}, {"rint", &ad::rint}}) {
    define_ad(module, name, function);
  }
  using Binary = std::pair<const char*, Dual (*)(const Dual&, const Dual&)>;
  for (const auto& [name, function] : std::initializer_list<Binary>{
           {"add", ad::operator+}, {"subtract", ad::operator-}, {"multiply", ad::operator*}, {"divide", ad::operator/},
           {"power", &ad::power}, {"hypot", &ad::hypot}, {"arctan2", &ad::arctan2}, {"maximum", &ad::maximum},
           {"minimum", &ad::minimum}, {"matmul", &ad::matmul}}) {
    define_ad(module, name, function);
  }
  for (const auto& [name, function] : {std::pair{"less", &ad::less},
                                       {"less_equal", &ad::less_equal},
                                       {"equal", &ad::equal},
                                       {"not_equal", &ad::not_equal}}) {
    define_ad(module, name, [function](const Dual& a, const Dual& b) { return function(a, b).numbers(); });
  }
  for (const auto& [name, function] :
       {std::pair{"isnan", &ad::isnan}, {"isinf", &ad::isinf}, {"isfinite", &ad::isfinite}}) {
    define_ad(module, name, [function](const Dual& x) { return function(x).numbers(); });
  }
  // Python holds a mask as its numbers.
  define_ad(module, "both", [](const Dual& a, const Dual& b) { return (ad::Mask(a) & ad::Mask(b)).numbers(); });
  define_ad(module, "either", [](const Dual& a, const Dual& b) { return (ad::Mask(a) | ad::Mask(b)).numbers(); });
  define_ad(module, "choose",
            [](const Dual& mask, const Dual& a, const Dual& b) { return ad::where(ad::Mask(mask), a, b); });
  define_ad(module, "compose", &ad::compose);
  define_ad(module, "where",
            [](const AnyArray& mask, const Dual& a, const Dual& b) { return ad::where(view(mask), a, b); });
}

void bind_arrangements(nb::module_& module) {
  nb::enum_<ad::PadMode>(module, "PadMode")
      .value("constant", ad::PadMode::constant)
      .value("edge", ad::PadMode::edge)
      .value("wrap", ad::PadMode::wrap)
      .value("reflect", ad::PadMode::reflect)
      .value("symmetric", ad::PadMode::symmetric);
  for (const auto& [name, function] : {std::pair{"reshape", &ad::reshape}, {"broadcast_to", &ad::broadcast_to}}) {
    define_ad(module, name,
              [function](const Dual& x, const std::vector<Index>& shape) { return function(x, Shape(shape)); });
  }
  for (const auto& [name, function] :
       {std::pair{"transpose", &ad::transpose}, {"squeeze", &ad::squeeze}, {"flip", &ad::flip}}) {
    define_ad(
        module, name, [function](const Dual& x, const SomeAxes& axes) { return function(x, axes); }, "x"_a,
        "axes"_a.none());
  }
  define_ad(module, "moveaxis", &ad::moveaxis);
  define_ad(module, "expand_dims", &ad::expand_dims);
  define_ad(module, "roll", &ad::roll, "x"_a, "shift"_a, "axis"_a.none());
  define_ad(module, "pad", &ad::pad);
  define_ad(module, "concatenate", &ad::concatenate);
  define_ad(module, "stack", &ad::stack);
  define_ad(module, "sort", &ad::sort);
  define_ad(module, "argsort", for_effect(ad::argsort));
  define_ad(module, "take_along_axis", [](const Dual& x, const AnyArray& indices, int axis) {
    return ad::take_along_axis(x, view(indices), axis);
  });
}

void bind_reductions(nb::module_& module) {
  for (const auto& [name, function] :
       {std::pair{"sum", &ad::sum}, {"mean", &ad::mean}, {"prod", &ad::prod}, {"min", &ad::min}, {"max", &ad::max}}) {
    define_ad(
        module, name,
        [function](const Dual& x, const SomeAxes& axes, bool keepdims) { return function(x, axes, keepdims); }, "x"_a,
        "axes"_a.none(), "keepdims"_a);
  }
  for (const auto& [name, function] : {std::pair{"argmin", &ad::argmin}, {"argmax", &ad::argmax}}) {
    define_ad(module, name, for_effect(function), "x"_a, "axis"_a.none(), "keepdims"_a, "context"_a);
  }
  define_ad(
      module, "norm",
      [](const Dual& x, const SomeAxes& axes, bool keepdims, double p) { return ad::norm(x, axes, keepdims, p); },
      "x"_a, "axes"_a.none(), "keepdims"_a, "p"_a);
  define_ad(module, "cumsum", &ad::cumsum);
  define_ad(module, "diff", &ad::diff);
  define_ad(module, "sparse_matmul", [](const AnyMatrix& a, const Dual& x) { return ad::sparse_matmul(share(a), x); });
  define_ad(module, "scatter_add",
            [](const Dual& x, const AnyArray& target, Index size) { return ad::scatter_add(x, view(target), size); });
}

}  // namespace

void bind_ad(nb::module_& module) {
  bind_array(module);
  bind_functions(module);
  bind_arrangements(module);
  bind_reductions(module);
}

}  // namespace hr::python
