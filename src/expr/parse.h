// Users' formulas, from text. The text is parsed and never run.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "expr/graph.h"

namespace hr::expr {

constexpr std::size_t kMaxLength = 10'000;
constexpr int kMaxDepth = 100;

using Names = std::map<std::string, Value, std::less<>>;

/// Numbers, `names` and pi, with + - * / ** and brackets in Python's precedence, and exp, log, sqrt, sin, cos, tanh and
/// abs. Throws an `InputError` whose message goes on from the name of the argument, as in "has the unknown name ...".
Value parse(Graph& graph, std::string_view text, const Names& names);

/// Whether `text` can stand for a value.
bool is_name(std::string_view text);

}  // namespace hr::expr
