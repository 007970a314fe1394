// Running a command whose results are to be thrown away.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "process/job.hpp"
#include "process/scratch.hpp"
#include "trials/ending.hpp"
#include "trials/gauge.hpp"
#include "trials/listener.hpp"
#include "trials/options.hpp"
#include "trials/step_counter.hpp"

namespace brim::trials {

/// Runs commands one after another, confined, with compiler caches of their own in common.
class Runner {
 public:
  /// `timeout` stands where the options have none. Throws Error if the recording could not be kept.
  Runner(Options options, Streams streams, Seconds timeout, Listener& listener);

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] Listener& listener() const { return *listener_; }

  /// A new directory that the commands really write, and share with this process.
  [[nodiscard]] std::filesystem::path new_directory();

  /// Returns once every process of the command has gone. `label` starts its progress lines.
  [[nodiscard]] Ending run(const std::vector<std::string>& command, Gauge& gauge,
                           const std::string& label);

  /// Copies the recording of a run, counted from 0, to where the options ask, if they do.
  void keep_recording(std::size_t run) const;

 private:
  [[nodiscard]] std::filesystem::path recording(std::size_t run) const;
  [[nodiscard]] JobOptions job_for(const std::vector<std::string>& command) const;
  [[nodiscard]] Ending follow(Job& job, Gauge& gauge, const StepCounter& counter,
                              const std::string& label) const;
  [[nodiscard]] bool is_last(std::int64_t step) const;
  [[nodiscard]] int interruption();

  SignalWatch between_runs_;
  Options options_;
  Streams streams_;
  Seconds timeout_;
  Listener* listener_;
  Scratch scratch_;
  std::size_t directories_ = 0;
  std::size_t runs_ = 0;
};

}  // namespace brim::trials
