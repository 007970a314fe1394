#include "monitor/status.hpp"

#include <fmt/format.h>

#include <memory>

#include "commands.hpp"
#include "support/terminal.hpp"

namespace brim::cli {
namespace {

int show_status(bool json) {
  const Snapshot now = snapshot();
  if (json) {
    fmt::print("{}\n", status_json(now, is_terminal(stdout) ? 2 : -1));
  } else {
    fmt::print("{}", status_text(now, terminal_width(stdout), wants_color(stdout)));
  }
  return now.driver_broken ? exit_failure : exit_success;
}

}  // namespace

Command add_status(CLI::App& app) {
  CLI::App* parser = app.add_subcommand("status", "Show every GPU, who holds it, and the host");
  const auto json = std::make_shared<bool>(false);
  parser->add_flag("--json", *json,
                   "Print JSON: bytes, percent, °C and watts, and null if unknown");
  parser->footer(
      "Exits with 1 if a driver is installed but broken. Having no GPU is no failure.\n\n"
      "Examples:\n"
      "  brim\n"
      "  brim --json | jq '.devices[] | {id, memory_free}'");
  return {parser, [json] { return show_status(*json); }};
}

}  // namespace brim::cli
