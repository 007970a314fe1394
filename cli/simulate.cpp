// brim simulate: whether a command fits on a card that is not there.

#include <fmt/format.h>

#include <memory>

#include "commands.hpp"
#include "support/console.hpp"
#include "support/run_flags.hpp"
#include "support/terminal.hpp"
#include "trials/report.hpp"

namespace brim::cli {
namespace {

constexpr Seconds simulation_timeout{300};

int run_simulate(const RunFlags& flags) {
  Console console{false};
  trials::Runner runner{flags.parsed(), flags.json ? Streams::stdout_to_stderr : Streams::passed,
                        simulation_timeout, console};
  const trials::Outcome outcome = trials::simulate(runner);
  fmt::print(stderr, "\n{}", describe(outcome, runner.options(), wants_color(stderr)));
  if (flags.json) fmt::print("{}\n", as_json(outcome));
  runner.keep_recording(0);
  if (outcome.ending.cut == trials::Cut::none) return outcome.ending.exit.status;
  return outcome.verdict.fits == true ? exit_success : exit_failure;
}

}  // namespace

Command add_simulate(CLI::App& app) {
  auto* parser =
      app.add_subcommand("simulate", "Find out whether a job fits on a GPU, without one");
  auto flags = std::make_shared<RunFlags>();
  add_run_flags(*parser, *flags, "run to the end", "5m");
  parser->get_option("--gpu")->required();
  parser->footer(
      "Runs a PyTorch script, unchanged, on a card that keeps the books and computes\n"
      "nothing. Whatever the script saves is thrown away.\n\n"
      "Examples:\n"
      "  brim simulate --gpu l4 -- python train.py\n"
      "  brim simulate --gpu h100 --steps 20 -o run.brim -- python train.py --bf16");
  return {parser, [flags] { return run_simulate(*flags); }};
}

}  // namespace brim::cli
