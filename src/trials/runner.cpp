#include "trials/runner.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <optional>

#include "process/confinement.hpp"
#include "process/keeper.hpp"
#include "process/side_effects.hpp"
#include "trials/phrases.hpp"

namespace brim::trials {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr Seconds between_samples{0.02};
constexpr Seconds time_to_clean_up{3};

void check_writable(const fs::path& file, bool force) {
  std::error_code left_to_access;
  if (fs::is_directory(file, left_to_access)) {
    throw Error{file.string() + " is a directory. Give -o a file's name."};
  }
  if (!force && fs::exists(fs::symlink_status(file, left_to_access))) {
    throw Error{file.string() + " exists. Choose another name, or pass --force to replace it."};
  }
  if (::access((fs::absolute(file).parent_path() / ".").c_str(), W_OK) != 0) {
    throw system_error("cannot write " + file.string());
  }
}

std::string so_far(std::int64_t steps, const Usage& usage) {
  if (usage.peak == Bytes{0}) return "nothing in use yet";
  return fmt::format("{}peak {}", steps > 0 ? fmt::format("step {}, ", steps) : "",
                     share_of(usage.peak, usage.capacity));
}

/// A download that is lost can be fetched again, and is no reason to lose the run's answer.
void keep_downloads(const Confinement& confinement, Listener& listener) try {
  confinement.keep_downloads();
} catch (const Error& error) {
  listener.warn(error.what());
}

}  // namespace

Runner::Runner(Options options, Streams streams, Seconds timeout, Listener& listener)
    : options_{std::move(options)},
      streams_{streams},
      timeout_{options_.timeout.value_or(timeout)},
      listener_{&listener} {
  if (options_.output) check_writable(*options_.output, options_.force);
}

fs::path Runner::new_directory() { return scratch_.directory(std::to_string(directories_++)); }

Ending Runner::run(const std::vector<std::string>& command, Gauge& gauge,
                   const std::string& label) {
  const StepCounter counter{options_, new_directory()};
  JobOptions options = job_for(command);
  options.environment.merge(gauge.environment());
  options.environment.insert(counter.environment().begin(), counter.environment().end());
  std::optional<Confinement> confinement;
  if (!options_.allow_writes) {
    confinement.emplace(command, Paths{scratch_.path()});
    confinement->apply_to(options);
    for (const std::string& warning : confinement->warnings()) {
      if (runs_ == 0) listener_->warn(warning);
    }
  }
  ++runs_;
  if (const int signal = interruption()) {
    return {.exit = {.status = 128 + signal, .signal = signal}, .interruption = signal};
  }
  Job job{options};
  try {
    Ending ending = follow(job, gauge, counter, label);
    if (confinement) keep_downloads(*confinement, *listener_);
    return ending;
  } catch (...) {
    job.end();
    throw;
  }
}

JobOptions Runner::job_for(const std::vector<std::string>& command) const {
  JobOptions job{.environment = without_side_effects(scratch_.directory("caches")),
                 .streams = streams_,
                 .prepare = [parent = ::getpid()] { make_expendable(parent); }};
  if (options_.hollow) job.environment["BRIM_HOLLOW_CACHE"] = scratch_.directory("hollow");
  // An enclosing `brim record` is out of a confined command's reach.
  if (!options_.allow_writes) job.environment["BRIM_RECORDING"] = std::nullopt;
  // The recorder runs inside, where it finds a virtual card as it would any other.
  if (options_.output) {
    job.command = {options_.executable, "record", "--_quiet", "-o", recording(runs_), "--"};
  }
  job.command.insert(job.command.end(), command.begin(), command.end());
  return job;
}

Ending Runner::follow(Job& job, Gauge& gauge, const StepCounter& counter,
                      const std::string& label) const {
  const auto start = Clock::now();
  Cut cut = Cut::none;
  while (cut == Cut::none && !job.wait_for(between_samples)) {
    if (job.interruption() != 0 && streams_ == Streams::captured) break;  // no one hears it out
    const Seconds elapsed = Clock::now() - start;
    const std::int64_t steps = counter.steps();
    if (!gauge.sample(elapsed, steps) || is_last(steps)) {
      cut = Cut::by_gauge;
    } else if (elapsed >= timeout_) {
      cut = Cut::by_timeout;
    } else if (listener_->wants_progress()) {
      listener_->show_progress(fmt::format("{}: {}, {} of at most {}", label,
                                           so_far(steps, gauge.usage()), to_string(elapsed),
                                           to_string(timeout_)));
    }
  }
  // A gauge stops a command that is over its memory, which must not get the time to take more.
  const bool urgent = cut == Cut::by_gauge && !options_.output;
  const Exit exit = job.end(urgent ? Seconds{0} : time_to_clean_up);
  const std::int64_t steps = counter.steps();
  return {.exit = exit,
          .cut = is_last(steps) ? Cut::at_step_limit : cut,
          .interruption = job.interruption(),
          .elapsed = Clock::now() - start,
          .steps = steps,
          .tail = job.tail()};
}

bool Runner::is_last(std::int64_t step) const { return options_.steps && step >= *options_.steps; }

int Runner::interruption() {
  for (const Signal signal : between_runs_.wait(Seconds{0})) {
    if (asks_to_stop(signal.number)) return signal.number;
  }
  return 0;
}

fs::path Runner::recording(std::size_t run) const {
  return scratch_.path() / fmt::format("{}.brim", run);
}

void Runner::keep_recording(std::size_t run) const {
  if (!options_.output || !fs::exists(recording(run))) return;  // the recorder has said why
  check_writable(*options_.output, options_.force);
  write_atomically(*options_.output, read_file(recording(run), 4_GiB));
  listener_->tell("To see the recording: " + shell_line({"brim", "report", *options_.output}));
}

}  // namespace brim::trials
