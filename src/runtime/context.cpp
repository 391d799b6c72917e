#include "headrace/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <map>

#include "headrace/error.h"

namespace hr {

std::vector<Device> default_devices() {
  const char* variable = std::getenv("HEADRACE_DEVICE");  // NOLINT(concurrency-mt-unsafe): only read
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty() || text == "auto") return {};
  try {
    return {Device::parse(text)};
  } catch (const InputError& error) {
    throw InputError(fmt::format("HEADRACE_DEVICE: {}", error.what()));
  }
}

Index parse_bytes(std::string_view text) {
  static const std::map<std::string, double> units{{"", 1},         {"b", 1},       {"kb", 1e3},     {"mb", 1e6},
                                                   {"gb", 1e9},     {"tb", 1e12},   {"kib", 0x1p10}, {"mib", 0x1p20},
                                                   {"gib", 0x1p30}, {"tib", 0x1p40}};
  std::string compact;
  for (const unsigned char letter : text) {
    if (std::isspace(letter) == 0) compact += static_cast<char>(std::tolower(letter));
  }
  double number = 0;
  const char* unit = std::from_chars(compact.data(), compact.data() + compact.size(), number).ptr;
  if (const auto found = units.find(unit); found != units.end() && number * found->second >= 1) {
    return static_cast<Index>(std::min(number * found->second, 0x1p60));
  }
  throw InputError(fmt::format(R"(memory "{}" is not a positive size; write bytes, or "500MB" or "4GiB".)", text));
}

}  // namespace hr
