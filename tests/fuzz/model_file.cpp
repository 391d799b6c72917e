// Any bytes are refused with the library's own error, or give a model that predicts and can be saved again.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "headrace/headrace.h"

namespace {

using namespace hr;

constexpr std::size_t kLengthBytes = 8;

/// With the header's length and the checksum put right: otherwise no change would get past them.
std::string resealed(std::string bytes) {
  constexpr std::string_view kKey = R"("checksum":")";
  constexpr std::size_t kDigits = 16;
  const std::size_t key = bytes.find(kKey, kLengthBytes);
  if (key == std::string::npos || key + kKey.size() + kDigits > bytes.size()) return bytes;
  std::istringstream rest(bytes.substr(kLengthBytes));
  try {
    nlohmann::json header;
    rest >> header;
  } catch (const nlohmann::json::exception&) {
    return bytes;
  }
  const std::size_t end = bytes.find_first_not_of(' ', kLengthBytes + static_cast<std::size_t>(rest.tellg()));
  const std::uint64_t length = std::min(end, bytes.size()) - kLengthBytes;
  bytes.replace(0, kLengthBytes, reinterpret_cast<const char*>(&length), kLengthBytes);
  bytes.replace(key + kKey.size(), kDigits, kDigits, '0');
  std::ostringstream digits;
  digits << std::hex << std::setfill('0') << std::setw(kDigits) << XXH64(bytes.data(), bytes.size(), 0);
  return bytes.replace(key + kKey.size(), kDigits, digits.str());
}

Array query(const Shape& shape) {
  Array x = Array::empty(shape, DType::float64);
  std::fill_n(x.as<double>(), x.size(), 0.5);
  return x;
}

template <class Estimator>
void use(const ModelFile& file) {
  constexpr Index kMostFeatures = 1000;
  if (file.kind != Estimator::kKind) return;
  const Estimator estimator = Estimator::from_file(file);
  static_cast<void>(estimator.to_file().to_bytes());
  const Context context{.devices = {Device::cpu()}, .memory = Index{1} << 26, .threads = 1};
  if constexpr (std::is_same_v<Estimator, operators::KernelOperator>) {
    std::vector<Index> shape{2};
    for (const Index extent : estimator.summary().input_shape) shape.push_back(extent);
    static_cast<void>(estimator.predict(query(Shape(shape)), context));
  } else {
    static_cast<void>(
        estimator.predict(query({2, std::min(estimator.model().centers.cols(), kMostFeatures)}), context));
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  for (const std::string& attempt : {std::string(bytes, size), resealed({bytes, size})}) {
    try {
      const ModelFile file = ModelFile::from_bytes(attempt, "the input");
      use<kernel::KernelRidge>(file);
      use<kernel::KernelRidgeClassifier>(file);
      use<kernel::KernelLogistic>(file);
      use<operators::KernelOperator>(file);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is right
    }
  }
  return 0;
}
