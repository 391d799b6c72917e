#include "headrace/model_file.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "headrace/error.h"
#include "runtime/file.h"
#include "runtime/file_settings.h"
#include "runtime/host_memory.h"
#include "runtime/portable.h"

namespace hr {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::string_view kFormat = "headrace";
constexpr std::string_view kVersion = "1";
constexpr std::string_view kUserPrefix = "user.";
constexpr std::size_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;                             // The limit of safetensors itself.
constexpr std::array<std::string_view, 4> kTypeNames{"F32", "F64", "I64", "I32"};  // In the order of DType.

// The checksum covers every byte of the file, with its own digits taken as zeros.
constexpr std::string_view kChecksumKey = R"("checksum":")";
constexpr std::size_t kChecksumDigits = 16;

std::string checksum(std::string_view bytes, std::size_t digits_at) {
  const std::string zeros(kChecksumDigits, '0');
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  for (const std::string_view part :
       {bytes.substr(0, digits_at), std::string_view(zeros), bytes.substr(digits_at + kChecksumDigits)}) {
    XXH64_update(&state, part.data(), part.size());
  }
  return fmt::format("{:016x}", XXH64_digest(&state));
}

[[noreturn]] void refuse(std::string_view origin, std::string_view reason) {
  throw InputError(fmt::format("load: {} {}.", origin, reason));
}

/// The header's length, from the first bytes of a file of `size` bytes.
std::uint64_t header_length(std::string_view start, std::uint64_t size, std::string_view origin) {
  if (start.size() <= kLengthBytes || start[kLengthBytes] != '{') refuse(origin, "is not a headrace model file");
  std::uint64_t length = 0;
  std::memcpy(&length, start.data(), kLengthBytes);
  if (length > size - kLengthBytes) refuse(origin, "is truncated or damaged: its header does not fit in it");
  if (length > kMaxHeaderBytes) {
    refuse(origin, fmt::format("has a header of {} bytes; the limit is {}", length, kMaxHeaderBytes));
  }
  return length;
}

/// Runs `read`, and gives its failures the file's name.
template <class Read>
auto reading(std::string_view origin, const Read& read) {
  try {
    return read();
  } catch (const json::exception&) {
    refuse(origin, "is damaged, or not a headrace model file: its header cannot be read");
  } catch (const std::out_of_range&) {
    refuse(origin, "is damaged: its header lacks a field");
  }
}

/// Of a file that is ours, and of this version.
json parse_header(std::string_view text, std::string_view origin) {
  json header = parse_shallow(text);
  const auto fields = header.value("__metadata__", Metadata());
  if (!fields.contains("format") || fields.at("format") != kFormat) refuse(origin, "is not a headrace model file");
  if (fields.at("version") != kVersion) {
    refuse(origin, fmt::format("has format version {:.20}, but this headrace reads version {}; upgrade it",
                               fields.at("version"), kVersion));
  }
  return header;
}

Array read_array(const json& entry, std::string_view payload, std::string_view origin) {
  const auto* const type = std::ranges::find(kTypeNames, entry.at("dtype").get<std::string>());
  if (type == kTypeNames.end()) refuse(origin, "is damaged: an array has an unknown type");
  const auto dtype = static_cast<DType>(type - kTypeNames.begin());
  const Shape shape(entry.at("shape").get<std::vector<Index>>());
  const auto [begin, end] = entry.at("data_offsets").get<std::array<Index, 2>>();
  if (begin < 0 || begin > end || end > std::ssize(payload) || end - begin != checked_bytes(shape, dtype)) {
    refuse(origin, "is damaged: an array's size does not match its bytes");
  }
  Array array = Array::empty(shape, dtype);
  std::memcpy(array.data, payload.data() + begin, end - begin);
  return array;
}

ModelFile parse(std::string_view bytes, std::string_view origin) {
  const std::uint64_t length = header_length(bytes, bytes.size(), origin);
  const std::string_view text = bytes.substr(kLengthBytes, length);
  const json header = parse_header(text, origin);
  const Metadata fields = header.at("__metadata__");
  const std::size_t key = text.find(kChecksumKey);
  if (key == std::string_view::npos || fields.at("checksum").size() != kChecksumDigits ||
      fields.at("checksum") != checksum(bytes, kLengthBytes + key + kChecksumKey.size())) {
    refuse(origin, "is truncated or damaged: its checksum does not match. Restore it from a copy, or fit again");
  }

  ModelFile file{.kind = fields.at("kind"), .settings = fields.at("settings"), .metadata = {}, .arrays = {}};
  for (const auto& [name, value] : fields) {
    if (name.starts_with(kUserPrefix)) file.metadata[name.substr(kUserPrefix.size())] = value;
  }
  const std::string_view payload = bytes.substr(kLengthBytes + length);
  Index used = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    used += (file.arrays[name] = read_array(entry, payload, origin)).bytes();
    if (used > std::ssize(payload)) refuse(origin, "is damaged: its arrays overlap");
  }
  return file;
}

}  // namespace

std::string ModelFile::to_bytes() const {
  json header;
  json& fields = header["__metadata__"] = {{"checksum", std::string(kChecksumDigits, '0')},
                                           {"format", kFormat},
                                           {"version", kVersion},
                                           {"kind", kind},
                                           {"settings", settings}};
  for (const auto& [name, value] : metadata) fields[std::string(kUserPrefix) + name] = value;

  for (const auto& [name, array] : arrays) {
    if (is_complex(array.dtype))
      throw InputError(fmt::format("the array {} is complex; a model file holds real ones.", name));
  }
  // The widest elements first, so that every array is aligned for readers that map the file.
  std::vector<const Array*> order;
  Index offset = 0;
  for (const Index width : {8, 4}) {
    for (const auto& [name, array] : arrays) {
      if (size_of(array.dtype) != width) continue;
      if (array.device.is_gpu() || !array.is_contiguous()) {
        throw InputError(fmt::format("save: the array {} must be on the host, in C order.", name));
      }
      header[name] = {{"dtype", kTypeNames.at(static_cast<std::size_t>(array.dtype))},
                      {"shape", std::vector(array.shape.begin(), array.shape.end())},
                      {"data_offsets", {offset, offset + array.bytes()}}};
      offset += array.bytes();
      order.push_back(&array);
    }
  }

  std::string text;
  try {
    text = header.dump();
  } catch (const json::type_error&) {
    throw InputError("save: metadata must be UTF-8 text.");
  }
  const std::uint64_t length = round_up(std::ssize(text), kLengthBytes);
  if (length > kMaxHeaderBytes) {
    throw InputError(fmt::format("save: the metadata takes {} bytes; the limit is {}.", length, kMaxHeaderBytes));
  }
  text.resize(length, ' ');
  std::string bytes(reinterpret_cast<const char*>(&length), kLengthBytes);
  bytes.reserve(kLengthBytes + length + offset);
  bytes += text;
  for (const Array* array : order) bytes.append(array->as<char>(), array->bytes());
  const std::size_t digits_at = kLengthBytes + text.find(kChecksumKey) + kChecksumKey.size();
  return std::move(bytes.replace(digits_at, kChecksumDigits, checksum(bytes, digits_at)));
}

ModelFile ModelFile::from_bytes(std::string_view bytes, std::string_view origin) {
  return reading(origin, [&] { return parse(bytes, origin); });
}

void ModelFile::save(const std::filesystem::path& path) const { replace_file(path, to_bytes()); }

ModelFile ModelFile::load(const std::filesystem::path& path) {
  // The header refuses a foreign file, however large, before the rest is read.
  const std::string origin = path.string();
  const std::string start = read_file(path, kLengthBytes + 1);
  const std::uint64_t size = std::filesystem::file_size(path);
  const std::string header = read_file(path, kLengthBytes + header_length(start, size, origin));
  reading(origin, [&] { return parse_header(std::string_view(header).substr(kLengthBytes), origin); });
  if (std::cmp_greater(size, host_memory_size() / 2)) {
    throw MemoryError(fmt::format("load: {} needs {} bytes while it is read, but the host has {}.", origin, 2 * size,
                                  host_memory_size()));
  }
  return from_bytes(read_file(path, size), origin);
}

}  // namespace hr
