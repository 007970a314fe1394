// What a run has to say before it is over.
#pragma once

#include <string_view>

namespace brim::trials {

/// Text may quote the command, and must be made printable.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  virtual void warn(std::string_view sentence) = 0;

  /// A line that is meant to stay.
  virtual void tell(std::string_view line) = 0;

  /// Asked many times a second. Each yes is followed by a line for `show_progress`.
  [[nodiscard]] virtual bool wants_progress() = 0;
  virtual void show_progress(std::string_view line) = 0;
};

}  // namespace brim::trials
