#include "sizing/pace.hpp"

#include <algorithm>

namespace brim {
namespace {

// A busy machine only ever slows a batch down, so the best of a few timings is the true one.
constexpr std::size_t rates_kept = 4;
constexpr int tries = 2;

constexpr double clearly_faster = 1.08;
constexpr double far_faster = 1.7;

}  // namespace

double Pace::Timing::rate() const {
  return static_cast<double>(work) / std::max(time.count(), 1e-9);
}

void Pace::observe(std::int64_t items, std::int64_t work, Seconds time) {
  const Timing batch{work, work / items, time};
  if (rates_.empty()) settled_ = batch;

  // The same work of much shorter items takes far longer, so the long ones were not worth their
  // length: a model may cut them short. The search starts again from a batch as quick as theirs.
  if (batch.length * 3 < settled_.length &&
      time > settled_.time * 3.0 * std::max<std::int64_t>(work / settled_.work, 1)) {
    const auto as_quick = static_cast<std::int64_t>(batch.rate() * settled_.time.count());
    *this = {};
    settled_.work = std::max(as_quick, batch.length);
    rest_ = 1;
    return;
  }

  const bool is_a_try = items > 1 && work > settled_.work + settled_.work / 3;
  if (is_a_try) {
    // The machine itself may have sped up, which the next batch will show. Only a leap from the
    // one batch just before is taken at its word.
    const bool leapt = rates_.size() == 1 && gain(batch) >= far_faster;
    if (leapt || gain(batch) < clearly_faster) {
      judge(batch);
    } else {
      promising_ = batch;
    }
    return;
  }

  if (rest_ > 0) --rest_;
  // A batch cut short by its padding, or by memory, is slower for that reason.
  if (work <= settled_.work / 2) return;
  rates_.push_back(batch.rate());
  if (rates_.size() > rates_kept) rates_.erase(rates_.begin());
  if (promising_) judge(*promising_);
}

double Pace::gain(const Timing& tried) const { return tried.rate() / std::ranges::max(rates_); }

void Pace::judge(Timing tried) {
  promising_.reset();
  const double gained = gain(tried);
  if (gained >= clearly_faster) {
    settled_ = tried;
    step_ = gained >= far_faster ? 4 : 2;
    rates_ = {tried.rate()};
    failed_tries_ = 0;
    // One timing may be a slow one, and would make the next try look better than it is.
    rest_ = gained >= far_faster ? 0 : 2;
  } else if (++failed_tries_ == tries) {
    step_ = 2;
    failed_tries_ = 0;
    rest_ = next_rest_;
    next_rest_ = std::min<std::int64_t>(next_rest_ * 4, 1024);
  }
}

}  // namespace brim
