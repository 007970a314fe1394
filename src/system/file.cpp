#include "system/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <system_error>

namespace brim {
namespace {

/// Reads to the end, or until there is more than `limit`. On failure the cause is in errno.
std::optional<std::string> read_all(int descriptor, Bytes limit) {
  std::string data;
  char buffer[16384];
  while (std::ssize(data) <= limit.count()) {
    const ssize_t count = ::read(descriptor, buffer, sizeof buffer);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    if (count > 0) data.append(buffer, count);
  }
  return data;
}

/// Returns the error number, or zero. The new file allows no more than `mode` does.
int replace_file(const std::filesystem::path& path, std::string_view data, mode_t mode) {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  const auto draft = path.parent_path() / fmt::format(".brim-{}-{}", ::gettid(), now);
  const Descriptor file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)};
  if (!file) return errno;
  if (write_all(file.get(), data) && ::fsync(file.get()) == 0 &&
      ::rename(draft.c_str(), path.c_str()) == 0) {
    return 0;
  }
  const int cause = errno;
  ::unlink(draft.c_str());
  return cause;
}

}  // namespace

Error system_error(std::string_view what, int number) {
  return Error{fmt::format("{}: {}", what, std::generic_category().message(number))};
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

Descriptor open_file(const std::filesystem::path& path, int flags) {
  Descriptor file{::open(path.c_str(), flags | O_CLOEXEC, 0666)};
  if (!file) throw system_error("cannot open " + path.string());
  return file;
}

std::optional<std::string> try_read_file(const std::filesystem::path& path) {
  const Descriptor file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  return file ? read_all(file.get(), 64_MiB) : std::nullopt;
}

std::string read_file(const std::filesystem::path& path, Bytes limit) {
  const Descriptor file = open_file(path, O_RDONLY);
  auto data = read_all(file.get(), limit);
  if (!data) throw system_error("cannot read " + path.string());
  if (std::ssize(*data) > limit.count()) {
    throw Error{fmt::format("cannot read {}: it is over {}", path.string(), to_string(limit))};
  }
  return std::move(*data);
}

bool write_all(int descriptor, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = ::write(descriptor, data.data(), data.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) data.remove_prefix(count);
  }
  return true;
}

void write_atomically(const std::filesystem::path& path, std::string_view data) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  int cause = 0;
  if (exists && !S_ISREG(old.st_mode)) {  // A pipe or a device must not become a file.
    const Descriptor file{::open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC)};
    cause = file && write_all(file.get(), data) ? 0 : errno;
  } else if (exists) {
    std::error_code unresolved;
    const auto target = std::filesystem::canonical(path, unresolved);
    cause = unresolved ? unresolved.value() : replace_file(target, data, old.st_mode & 0777);
  } else {
    cause = replace_file(path, data, 0666);
  }
  if (cause != 0) throw system_error("cannot write " + path.string(), cause);
}

}  // namespace brim
