#include "expr/parse.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numbers>
#include <ranges>

#include "headrace/error.h"

namespace hr::expr {
namespace {

using Function = std::pair<std::string_view, Op>;
constexpr std::array<Function, 7> kFunctions{{{"exp", Op::exp},
                                              {"log", Op::log},
                                              {"sqrt", Op::sqrt},
                                              {"sin", Op::sin},
                                              {"cos", Op::cos},
                                              {"tanh", Op::tanh},
                                              {"abs", Op::abs}}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
bool is_in_name(char c) { return is_letter(c) || is_digit(c); }
auto find_function(std::string_view name) { return std::ranges::find(kFunctions, name, &Function::first); }

// NOLINTBEGIN(misc-no-recursion): by descent, to `kMaxDepth`
class Parser {
 public:
  Parser(Graph& graph, std::string_view text, const Names& names) : graph_(graph), text_(text), names_(names) {}

  Value whole() {
    const Value value = sum();
    if (next() != '\0' || at_ < text_.size()) expected("an operator");
    return value;
  }

 private:
  char next() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view symbol) {
    next();
    const bool found = text_.substr(at_).starts_with(symbol);
    if (found) at_ += symbol.size();
    return found;
  }

  [[noreturn]] void expected(std::string_view what) {
    const char c = next();
    if (at_ == text_.size()) throw InputError(fmt::format("ends where {} is needed.", what));
    if (c == '^') throw InputError(fmt::format("has ^ at character {}; write a power as **.", at_ + 1));
    const std::string found = c > ' ' && c <= '~' ? fmt::format("\"{}\"", c) : "a symbol that is not printable ASCII";
    throw InputError(fmt::format("has {} at character {}, where {} is needed.", found, at_ + 1, what));
  }

  Value sum() {
    Value value = product();
    while (next() == '+' || next() == '-') {
      const Op op = text_[at_++] == '+' ? Op::add : Op::subtract;
      value = graph_.apply(op, value, product());
    }
    return value;
  }

  Value product() {
    Value value = factor();
    while (next() == '*' || next() == '/') {
      const Op op = text_[at_++] == '*' ? Op::multiply : Op::divide;
      value = graph_.apply(op, value, factor());
    }
    return value;
  }

  /// A power binds more tightly than a sign on its left, and less than one on its right.
  Value factor() {
    if (depth_++ > kMaxDepth) throw InputError(fmt::format("is nested more than {} deep; simplify it.", kMaxDepth));
    Value value;
    if (take("-")) {
      value = -factor();
    } else if (take("+")) {
      value = factor();
    } else {
      value = atom();
      if (take("**")) value = graph_.apply(Op::power, value, factor());
    }
    --depth_;
    return value;
  }

  Value bracketed() {
    if (!take("(")) expected("\"(\"");
    const Value value = sum();
    if (!take(")")) expected("\")\"");
    return value;
  }

  Value atom() {
    if (next() == '(') return bracketed();
    if (is_letter(next())) return named();
    double number = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), number);
    if (error == std::errc::invalid_argument) expected("a number, a name or \"(\"");
    if (error != std::errc()) throw InputError(fmt::format("has a number beyond float64 at character {}.", at_ + 1));
    at_ = end - text_.data();
    return graph_.constant(number);
  }

  Value named() {
    const std::size_t first = at_;
    while (at_ < text_.size() && is_in_name(text_[at_])) ++at_;
    const std::string_view name = text_.substr(first, at_ - first);
    if (const auto* function = find_function(name); function != kFunctions.end()) {
      return graph_.apply(function->second, bracketed());
    }
    if (const auto known = names_.find(name); known != names_.end()) return known->second;
    if (name == "pi") return graph_.constant(std::numbers::pi);
    const std::string_view shown = name.substr(0, 40);
    if (next() == '(') {
      throw InputError(fmt::format(R"(has the unknown function "{}"; the functions are {}.)", shown,
                                   fmt::join(std::views::keys(kFunctions), ", ")));
    }
    throw InputError(fmt::format(R"(has the unknown name "{}"; the names are {}. Give any other as a parameter.)",
                                 shown, fmt::join(std::views::keys(names_), ", ")));
  }

  Graph& graph_;
  std::string_view text_;
  const Names& names_;
  std::size_t at_ = 0;
  int depth_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Value parse(Graph& graph, std::string_view text, const Names& names) {
  if (text.size() > kMaxLength) {
    throw InputError(fmt::format("has {} characters; an expression may have {}.", text.size(), kMaxLength));
  }
  return Parser(graph, text, names).whole();
}

bool is_name(std::string_view text) {
  return !text.empty() && is_letter(text[0]) && std::ranges::all_of(text, is_in_name) &&
         find_function(text) == kFunctions.end() && text != "pi";
}

}  // namespace hr::expr
