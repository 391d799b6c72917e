#include "moments/model.h"

#include "expr/parse.h"
#include "runtime/call.h"
#include "runtime/checks.h"

namespace hr::moments {
namespace {

using expr::Value;
using Range = Model::Range;

/// Builds the graph of a model's formulas.
class Builder {
 public:
  Builder(const Call& call, Model& model) : call_(call), model_(model) {}

  expr::Graph& graph() { return graph_; }

  void name_parameters(const std::map<std::string, Parameter>& parameters) {
    if (std::ssize(parameters) > kMaxParameters) {
      call_.fail("parameters has {} entries; the most is {}.", parameters.size(), kMaxParameters);
    }
    for (const auto& [name, value] : parameters) {
      if (!expr::is_name(name) || name == "x" || name == "xdot" || name == "y" || name == "t") {
        call_.fail(
            "parameters has the name {:?}; a name is letters, digits and _, and not x, xdot, y, t, pi or a function.",
            name.substr(0, 60));
      }
      names_[name] = input(fmt::format("parameters['{}']", name), value, Range::finite);
    }
  }

  /// `coordinates` name the first and the second.
  Value parse(std::string_view argument, std::string_view text, std::initializer_list<const char*> coordinates) {
    expr::Names names = names_;
    names["t"] = t_;
    for (int variable = Formulas::kFirst; const char* name : coordinates) names[name] = graph_.variable(variable++);
    try {
      return expr::parse(graph_, text, names);
    } catch (const InputError& error) {
      call_.fail("{} {}", argument, error.what());
    }
  }

  /// Likewise, for a rate. Only a constant one is known to be negative.
  Value rate(std::string_view argument, std::string_view text, std::initializer_list<const char*> coordinates) {
    const Value value = parse(argument, text, coordinates);
    require_not_negative(call_, argument, graph_.constant_in(value).value_or(0));
    return value;
  }

  /// The acceleration of a bubble's wall. Terms are grouped so that those without `v` are computed once for each
  /// radius.
  template <class Kind>
  Value acceleration(const Kind& bubble) {
    const Value r = graph_.variable(Formulas::kFirst);
    const Value v = graph_.variable(Formulas::kSecond);
    const auto* text = std::get_if<std::string>(&bubble.pressure);
    const Value p = text ? parse("pressure", *text, {}) : input("pressure", std::get<Parameter>(bubble.pressure));
    const Value r0 = input("r0", bubble.r0, Range::positive);
    const Value gamma = input("gamma", bubble.gamma);
    const Value ca = input("ca", bubble.ca);
    const Value viscosity = 4 * input("inv_re", bubble.inv_re, Range::not_negative);
    const Value tension = 2 * input("inv_we", bubble.inv_we, Range::not_negative);
    const Value at_rest = ca + tension / r0;
    if constexpr (std::is_same_v<Kind, LinearBubble>) {
      const Value stiffness = (3 * gamma * at_rest - tension / r0) / (r0 * r0);
      return (1 - p) * (1 / r0) - stiffness * (r - r0) - viscosity / (r0 * r0) * v;
    }
    const Value over_r = 1 / r;
    const Value gas = at_rest * exp(3 * gamma * log(r0 * over_r));
    const Value drag = viscosity * over_r;
    const Value excess = (gas - tension * over_r + (1 - ca - p)) - drag * v;
    if constexpr (std::is_same_v<Kind, KellerMiksis>) {
      const Value over_c = 1 / input("sound_speed", bubble.sound_speed, Range::positive);
      const Value mach = v * over_c;
      const Value radiated =
          (tension * over_r - 3 * gamma * gas + drag * v) * mach - r * (over_c * graph_.derivative(p, t_));
      return ((1 + mach) * excess + radiated - (1.5 - 0.5 * mach) * v * v) / (r * (1 - mach) + viscosity * over_c);
    }
    return (excess - 1.5 * v * v) * over_r;
  }

 private:
  Value input(const std::string& name, const Parameter& value, Range range = Range::finite) {
    model_.inputs.push_back({name, value, range});
    return graph_.variable(Formulas::kParameters + model_.formulas.parameters++);
  }

  const Call& call_;
  Model& model_;
  expr::Graph graph_;
  Value t_ = graph_.variable(Formulas::kTime);
  expr::Names names_;
};

}  // namespace

Model::Model(const Call& call, const Balance& balance, const Closure& closure) {
  if (closure.dims > 2) call.fail("m has the 16 moments of 27 nodes; a balance has one coordinate, or x and xdot.");
  if (balance.method != Method::qmom && (balance.aggregation || balance.breakage)) {
    call.fail("{} needs the method qmom, whose nodes are volumes.", balance.aggregation ? "aggregation" : "breakage");
  }
  Builder builder(call, *this);
  builder.name_parameters(balance.parameters);
  const Value zero = builder.graph().constant(0);
  const auto law_of = [&]<class Kind>(const Kind& dynamics) {
    if constexpr (std::is_same_v<Kind, std::string>) {
      return closure.dims == 2 ? builder.parse("dynamics", dynamics, {"x", "xdot"})
                               : builder.parse("dynamics", dynamics, {"x"});
    } else if constexpr (std::is_base_of_v<Bubble, Kind>) {
      if (closure.dims != 2) call.fail("dynamics is a bubble, which needs the method chyqmom with 4 or 9 nodes.");
      formulas.needs_positive = true;
      return builder.acceleration(dynamics);
    } else {
      return zero;
    }
  };
  formulas.aggregates = balance.aggregation.has_value();
  formulas.breaks = balance.breakage.has_value();
  const std::array outputs{std::visit(law_of, balance.dynamics),
                           formulas.aggregates ? builder.rate("aggregation", *balance.aggregation, {"x", "y"}) : zero,
                           formulas.breaks ? builder.rate("breakage", *balance.breakage, {"x"}) : zero};
  std::vector<int> stages{Formulas::kOfTime, Formulas::kOfFirst, Formulas::kOfSecond};
  stages.resize(Formulas::kParameters + formulas.parameters, Formulas::kOfSystem);
  program = expr::Program(builder.graph(), outputs, stages);
}

}  // namespace hr::moments
