#include "runtime/file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

namespace hr {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(std::FILE* file) const { static_cast<void>(std::fclose(file)); }
};
using File = std::unique_ptr<std::FILE, Close>;

[[noreturn]] void fail(const char* action, const fs::path& path, int code = errno) {
  throw fs::filesystem_error(action, path, std::error_code(code, std::generic_category()));
}

}  // namespace

std::string read_file(const fs::path& path, std::size_t limit) {
  const File file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail("cannot read", path);
  std::string bytes(limit, '\0');
  bytes.resize(std::fread(bytes.data(), 1, limit, file.get()));
  if (std::ferror(file.get()) != 0) fail("cannot read", path);
  return bytes;
}

void replace_file(const fs::path& path, std::string_view bytes) {
  // Through a link, the file is replaced and the link kept. A device or a folder is never replaced.
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::file_status old = fs::status(target);
  if (fs::exists(old) && !fs::is_regular_file(old)) fail("cannot write", path, fs::is_directory(old) ? EISDIR : EINVAL);

  const fs::path temporary = target.parent_path() / fmt::format(".headrace-{:08x}.tmp", std::random_device()());
  const File file(std::fopen(temporary.c_str(), "wbxe"));
  if (!file) fail("cannot write", path);
  std::error_code ignored;
  if (fs::exists(old)) fs::permissions(temporary, old.permissions(), ignored);
  if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() || std::fflush(file.get()) != 0 ||
      fsync(fileno(file.get())) != 0 || std::rename(temporary.c_str(), target.c_str()) != 0) {
    const int code = errno;
    fs::remove(temporary, ignored);
    fail("cannot write", path, code);
  }
  if (const File folder(std::fopen(target.parent_path().c_str(), "re")); folder) fsync(fileno(folder.get()));
}

}  // namespace hr
