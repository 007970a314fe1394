// Growing batches only while that makes the work go faster.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "brim/units.hpp"

namespace brim {

/// Work is a batch's size times its length. Pace settles on an amount, and now and then tries a
/// larger one, which it keeps if that went clearly faster than the batches before and after it.
class Pace {
 public:
  /// How much to give the next batch.
  [[nodiscard]] std::int64_t work() const {
    return rest_ > 0 || promising_ ? settled_.work : settled_.work * step_;
  }

  /// The largest amount that has proved worth it.
  [[nodiscard]] std::int64_t settled() const { return settled_.work; }

  void observe(std::int64_t items, std::int64_t work, Seconds time);

 private:
  struct Timing {
    std::int64_t work = 0;
    std::int64_t length = 0;
    Seconds time{};

    [[nodiscard]] double rate() const;
  };

  [[nodiscard]] double gain(const Timing& tried) const;
  void judge(Timing tried);

  Timing settled_;
  std::optional<Timing> promising_;  ///< A try that has yet to beat the batch after it.
  std::int64_t step_ = 2;
  std::vector<double> rates_;  ///< Of the latest batches at the settled amount.
  int failed_tries_ = 0;
  std::int64_t rest_ = 0;  ///< Batches until the next try.
  std::int64_t next_rest_ = 4;
};

}  // namespace brim
