// Questions about paths, for setting up what a command sees.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace brim {

using Paths = std::vector<std::filesystem::path>;

/// Whether `path` is `directory` or lies below it. Both are absolute, with no links or dots.
[[nodiscard]] bool is_within(const std::filesystem::path& path,
                             const std::filesystem::path& directory);

/// The entries of a directory. None if it cannot be read or has more than `limit`.
[[nodiscard]] Paths entries_of(const std::filesystem::path& directory, std::size_t limit);

/// Whether it is a directory itself, and not a link to one.
[[nodiscard]] bool is_real_directory(const std::filesystem::path& path);

/// The directories below one, shallowest first, from a look at about `limit` entries. The limit
/// keeps a data set of a million files from costing anything.
[[nodiscard]] Paths directories_near(const std::filesystem::path& top, std::size_t limit);

/// This process's value of a variable such as PYTHONPATH, with a path under TMPDIR put first. Such
/// lists have no quoting, so this throws Error if the path holds one of the `separators`.
[[nodiscard]] std::string with_first(const char* variable, const std::filesystem::path& first,
                                     std::string_view separators);

}  // namespace brim
