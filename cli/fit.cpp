// brim fit: the largest batch size at which a command fits.

#include <fmt/format.h>

#include <memory>

#include "commands.hpp"
#include "support/console.hpp"
#include "support/run_flags.hpp"
#include "trials/report.hpp"

namespace brim::cli {
namespace {

constexpr std::int64_t trial_steps = 10;
constexpr Seconds trial_timeout{120};

/// `brim simulate` with the same cards.
std::string whole_run(const RunFlags& flags) {
  std::vector<std::string> words{"brim", "simulate", "--gpu", flags.gpu.value()};
  if (flags.memory) words.insert(words.end(), {"--memory", *flags.memory});
  if (flags.count) words.insert(words.end(), {"--count", *flags.count});
  if (flags.hollow) words.emplace_back("--hollow");
  return shell_line(words);
}

int status_without_answer(const trials::Attempt& last) {
  if (last.ending.interruption != 0) return 128 + last.ending.interruption;
  return !last.verdict.fits && last.ending.failed() ? last.ending.exit.status : exit_failure;
}

int run_fit(const RunFlags& flags) {
  trials::Options options = flags.parsed();
  if (!options.steps) options.steps = trial_steps;
  Console console{true};
  trials::Runner runner{options, Streams::captured, trial_timeout, console};
  const trials::Search search = trials::search(runner);
  if (flags.json) fmt::print("{}\n", as_json(search));
  fmt::print(stderr, "\n{}", describe(search, options));
  if (!search.best) return status_without_answer(search.attempts.back());

  const trials::Attempt& best = search.attempts[*search.best];
  if (flags.gpu && best.ending.stopped()) {
    fmt::print(stderr, "To check a whole run, put `{} --` before the command.\n", whole_run(flags));
  }
  fmt::print(flags.json ? stderr : stdout, "{}\n",
             shell_line(trials::with_batch_size(flags.command, best.batch_size)));
  runner.keep_recording(*search.best);
  return exit_success;
}

}  // namespace

Command add_fit(CLI::App& app) {
  auto* parser = app.add_subcommand("fit", "Find the largest batch size at which a command fits");
  auto flags = std::make_shared<RunFlags>();
  add_run_flags(*parser, *flags, std::to_string(trial_steps), "2m a trial");
  add_text(*parser, "--host-memory", flags->host_memory, "SIZE",
           "Fit in this much of the host's memory")
      ->excludes("--gpu");
  parser->footer(
      "Runs the command a few times, with a batch size in place of {}, and prints\n"
      "the command to run. Without --gpu or --host-memory it uses this machine's GPU.\n"
      "Whatever the trials save is thrown away.\n\n"
      "Examples:\n"
      "  brim fit --gpu l4 -- python train.py --batch-size {}\n"
      "  brim fit --host-memory 8GiB -- ./embed --batch={} corpus.txt");
  return {parser, [flags] { return run_fit(*flags); }};
}

}  // namespace brim::cli
