#include "brim/governor.hpp"

#include <stdexcept>
#include <utility>

#include "sizing/workload.hpp"

namespace brim {

TEST_CASE("the governor settles under its high mark and stays there") {
  auto random = seeded(11);
  for (int trial = 0; trial < 500; ++trial) {
    const Bytes resting = 16_GiB * std::uniform_real_distribution<>{0, 0.8}(random);
    const Bytes per_item = 1_MiB * static_cast<double>(log_uniform(random, 1500));
    const auto peak = [&](std::int64_t size) {
      return resting + per_item * static_cast<double>(size);
    };
    Governor governor;
    std::int64_t size = log_uniform(random, 2000);
    for (int step = 0; step < 60; ++step) {
      governor.observe({peak(size), resting, 16_GiB});
      const std::int64_t next = governor.adjust(size);
      if (step >= 20) REQUIRE(next == size);
      size = next;
    }
    CHECK(peak(size) / 16_GiB <= 0.9);
    CHECK(peak(size + 1) / 16_GiB >= 0.7);
  }
}

TEST_CASE("the governor allows for a batch that is alive while the next is made") {
  auto random = seeded(12);
  for (int trial = 0; trial < 500; ++trial) {
    const Bytes per_item = 1_MiB * static_cast<double>(log_uniform(random, 40));
    std::int64_t size = log_uniform(random, 8_GiB / per_item);
    Bytes held = per_item * static_cast<double>(size);
    Governor governor;
    double usage = 0;
    for (int step = 0; step < 30; ++step) {
      const Bytes old = std::exchange(held, per_item * static_cast<double>(size));
      governor.observe({.peak = old + held, .capacity = 16_GiB, .held = held});
      usage = governor.usage().value();
      if (step >= 2) REQUIRE(usage <= 0.9);
      size = governor.adjust(size);
    }
    CHECK(usage >= 0.7);
  }
}

TEST_CASE("a cliff between two sizes does not make the governor oscillate") {
  Governor governor;
  std::int64_t size = 10;
  int overshoots = 0;
  for (int step = 0; step < 200; ++step) {
    governor.observe({size > 100 ? 950_MiB : 300_MiB, 100_MiB, 1_GiB});
    overshoots += governor.should_shrink() ? 1 : 0;
    size = governor.adjust(size);
  }
  CHECK(overshoots <= 5);  // three to find it, and two second looks
  CHECK(size >= 80);
  CHECK(size <= 100);
}

TEST_CASE("the governor grows again when a neighbour leaves") {
  Governor governor;
  governor.observe({950_MiB, {}, 1_GiB});
  const std::int64_t shrunk = governor.adjust(95);
  CHECK(shrunk == 81);
  governor.observe({810_MiB, {}, 4_GiB});
  CHECK(governor.adjust(shrunk) == 162);
}

TEST_CASE("a batch too small to show grows, and a step with no batch does not") {
  Governor governor;
  const auto step = [&](std::int64_t size, Bytes cost) {
    governor.observe({100_MiB + cost, 100_MiB, 1_GiB});
    return governor.adjust(size);
  };
  CHECK(step(8, {}) == 8);
  CHECK(step(8, {}) == 16);
  CHECK(step(16, 700_MiB) == 16);
  CHECK(step(16, {}) == 16);
}

TEST_CASE("one spike does not hold the governor back for good") {
  Governor governor;
  std::int64_t size = 8;
  for (int step = 0; step < 40; ++step) {
    governor.observe({step == 0 ? 1000_MiB : 10_MiB * static_cast<double>(size), {}, 1_GiB});
    size = governor.adjust(size);
  }
  CHECK(size >= 72);
}

TEST_CASE("the governor judges on the peak since the last adjustment") {
  Governor governor;
  CHECK_FALSE(governor.usage());
  governor.observe({95_MiB, {}, 100_MiB});
  governor.observe({10_MiB, {}, 100_MiB});
  CHECK(governor.should_shrink());
  (void)governor.adjust(8);
  governor.observe({10_MiB, {}, 100_MiB});
  CHECK(governor.can_grow());
  CHECK_THROWS_AS(Governor(0.5, 0.7), std::invalid_argument);
}

}  // namespace brim
