// The options that `brim simulate` and `brim fit` share.
#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

#include "trials/options.hpp"

namespace brim::cli {

/// As typed.
struct RunFlags {
  using Text = std::optional<std::string>;

  std::vector<std::string> command;
  Text gpu;
  Text memory;
  Text count;
  Text host_memory;
  Text steps;
  Text timeout;
  Text output;
  bool hollow = false;
  bool allow_writes = false;
  bool force = false;
  bool json = false;

  /// Throws std::invalid_argument, naming the flag that is wrong.
  [[nodiscard]] trials::Options parsed() const;
};

/// An empty value, as from a shell variable that is not set, is kept, and so refused later.
CLI::Option* add_text(CLI::App& parser, const std::string& name, RunFlags::Text& value,
                      const std::string& type, const std::string& help);

/// Adds all but --host-memory to a subcommand, whose defaults are given in words for its help.
void add_run_flags(CLI::App& parser, RunFlags& flags, const std::string& default_steps,
                   const std::string& default_timeout);

}  // namespace brim::cli
