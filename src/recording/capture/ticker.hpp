// Calling a function at a steady rate.
#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "brim/units.hpp"

namespace brim::recording {

/// A thread that calls `tick` at whole periods from its start, so that delays do not add up. A tick
/// that is a whole period late is skipped. `tick` must not throw.
class Ticker {
 public:
  Ticker(const char* name, Seconds period, std::function<void()> tick);
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  /// Waits for a tick that is under way.
  ~Ticker();

 private:
  using Clock = std::chrono::steady_clock;

  void run(Clock::duration period, const std::function<void()>& tick);

  std::mutex mutex_;
  std::condition_variable stop_asked_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace brim::recording
