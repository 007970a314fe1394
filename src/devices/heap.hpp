// This process's own host memory: its resident size and peak, and the C heap behind them.
#pragma once

#include <sys/resource.h>

#include "brim/units.hpp"

namespace brim {

struct Resident {
  Bytes now;
  Bytes peak;  ///< Since the last reset.
  bool exact;  ///< False where the kernel's counter cannot be reset, and a thread samples instead.
};

[[nodiscard]] Resident resident_memory();

/// Starts a new peak, for the whole process. It lowers getrusage's ru_maxrss too.
void reset_resident_peak();

/// Gives the heap's free pages back to the kernel, so that reusing them shows as growth.
void trim_heap();

/// While one exists, large blocks go straight back to the kernel when freed. Left to itself glibc
/// keeps them, and the same batch then costs up to twice as much from one run to the next.
class SteadyHeap {
 public:
  SteadyHeap();
  SteadyHeap(const SteadyHeap&) = delete;
  SteadyHeap& operator=(const SteadyHeap&) = delete;
  ~SteadyHeap();
};

/// While one exists, the process can grow by `room` at most. Past that an allocation fails, which
/// can be caught, where the kernel would otherwise kill the process. Of several the
/// tightest holds. A process that is started meanwhile inherits the limit, and keeps it.
class GrowthLimit {
 public:
  explicit GrowthLimit(Bytes room);
  GrowthLimit(const GrowthLimit&) = delete;
  GrowthLimit& operator=(const GrowthLimit&) = delete;
  ~GrowthLimit();

 private:
  rlim_t ceiling_;
};

}  // namespace brim
