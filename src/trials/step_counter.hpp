// Loading the Python hooks into a command, and reading the optimizer steps that they count.
#pragma once

#include <cstdint>
#include <filesystem>

#include "process/launch.hpp"
#include "trials/options.hpp"

namespace brim::trials {

/// For one run, on any device. A process that reaches the limit ends itself with status 0, and
/// leaves the others to the caller.
class StepCounter {
 public:
  /// `directory` is empty, and the command can really write there.
  StepCounter(const Options& options, const std::filesystem::path& directory);

  [[nodiscard]] const Environment& environment() const { return environment_; }

  /// Of the optimizer that has taken the most.
  [[nodiscard]] std::int64_t steps() const;

 private:
  std::filesystem::path counts_;
  Environment environment_;
};

}  // namespace brim::trials
