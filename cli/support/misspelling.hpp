// Telling a user what they probably meant to type.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>

namespace brim::cli {

/// After a failed parse: names the first subcommand or option that does not exist, with the one
/// that is spelled most like it.
[[nodiscard]] std::optional<std::string> unknown_word(const CLI::App& app);

}  // namespace brim::cli
