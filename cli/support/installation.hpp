// Finding what was installed beside the `brim` executable.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace brim::cli {

/// This executable, with links resolved.
[[nodiscard]] std::filesystem::path executable();

/// lib/brim of the same installation.
[[nodiscard]] std::filesystem::path library_directory();

/// The Python beside this executable, or else the one on PATH.
[[nodiscard]] std::string python_beside();

/// Replaces this process with `module` of the brim package, which says which extra to install if
/// one is missing. `need` starts the error if there is no Python.
[[noreturn]] void become_python(std::string_view module, const std::vector<std::string>& arguments,
                                std::string_view need);

}  // namespace brim::cli
