// The host's row of a sample.
#pragma once

#include <atomic>
#include <optional>

#include "recording/capture/process_tree.hpp"
#include "recording/format/events.hpp"

namespace brim::recording {

/// Reads memory, and CPU use in percent of one core: a job's, or with none the machine's.
class HostProbe {
 public:
  explicit HostProbe(ProcessTree* job) : job_{job} {}

  [[nodiscard]] static DeviceDescription describe();

  /// This process's, which its children inherit. It reads the environment, which the job may be
  /// changing, so it is not for a background thread.
  [[nodiscard]] static Limits limits();

  [[nodiscard]] Sample read(Micros now);

  /// When one of the job's processes was last seen to end. Safe from any thread.
  [[nodiscard]] std::optional<Micros> last_exit() const;

 private:
  void read_machine(Micros now, Sample& sample);
  std::optional<Seconds> take_machine_cpu_time();

  ProcessTree* job_;
  std::optional<Seconds> machine_cpu_time_;
  std::optional<Micros> cpu_read_at_;
  std::int64_t utilization_ = unknown;
  std::atomic<Micros> last_exit_ = unknown;
};

}  // namespace brim::recording
