#include "trials/step_counter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "process/paths.hpp"
#include "system/file.hpp"
#include "text/strings.hpp"

namespace brim::trials {

namespace fs = std::filesystem;

StepCounter::StepCounter(const Options& options, const fs::path& directory)
    : counts_{directory / "steps"} {
  const fs::path hooks = options.library_directory / "python";
  if (!fs::exists(hooks)) {
    throw Error{fmt::format("{} is missing. Install brim again.", hooks.string())};
  }
  fs::create_directory(counts_);
  // Through a link, as the user can choose TMPDIR's name more easily than the installation's.
  fs::create_directory_symlink(hooks, directory / "python");
  environment_ = {{"PYTHONPATH", with_first("PYTHONPATH", directory / "python", ":")},
                  {"BRIM_STEP_COUNTS", counts_},
                  {"BRIM_STEP_LIMIT", options.steps ? std::to_string(*options.steps) : ""}};
}

std::int64_t StepCounter::steps() const {
  std::int64_t most = 0;
  for (const auto& file : fs::directory_iterator{counts_}) {  // One for each process.
    const auto steps = parse_number<std::int64_t>(try_read_file(file.path()).value_or(""));
    most = std::max(most, steps.value_or(0));
  }
  return most;
}

}  // namespace brim::trials
