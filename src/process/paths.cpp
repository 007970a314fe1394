#include "process/paths.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "brim/error.hpp"

namespace brim {

namespace fs = std::filesystem;

bool is_within(const fs::path& path, const fs::path& directory) {
  return std::mismatch(directory.begin(), directory.end(), path.begin(), path.end()).first ==
         directory.end();
}

Paths entries_of(const fs::path& directory, std::size_t limit) {
  Paths entries;
  std::error_code error;
  for (fs::directory_iterator entry{directory, error}, end; !error && entry != end;
       entry.increment(error)) {
    if (entries.size() == limit) return {};
    entries.push_back(entry->path());
  }
  return entries;
}

bool is_real_directory(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_directory(fs::symlink_status(path, unreadable));
}

Paths directories_near(const fs::path& top, std::size_t limit) {
  Paths found{top};
  std::size_t seen = 0;
  for (std::size_t next = 0; next < found.size() && seen < limit; ++next) {
    const Paths entries = entries_of(found[next], limit / 4);
    seen += entries.size() + 1;
    std::ranges::copy_if(entries, std::back_inserter(found), is_real_directory);
  }
  found.erase(found.begin());
  return found;
}

std::string with_first(const char* variable, const fs::path& first, std::string_view separators) {
  const std::string& path = first.native();
  if (const auto at = path.find_first_of(separators); at != std::string::npos) {
    throw Error{fmt::format(
        "{} cannot hold {}, since it has a '{}'. Set TMPDIR to a directory whose path has none.",
        variable, path, path[at])};
  }
  const char* rest = std::getenv(variable);
  return rest != nullptr && *rest != '\0' ? path + ':' + rest : path;
}

}  // namespace brim
