// The loop's decisions, on a made-up device with a made-up clock.

#include "sizing/schedule.hpp"

#include <functional>

#include "sizing/workload.hpp"

namespace brim {
namespace {

struct Simulation {
  Workload workload = inference;
  std::function<Bytes(std::size_t batch)> room = [](std::size_t) { return 4_GiB; };
  std::function<Seconds(Shape)> time = [](Shape) { return Seconds{0.01}; };
  std::int64_t hidden_limit = most_items;  ///< In items, of memory that brim cannot see.
  FailureKind hidden_failure = FailureKind::out_of_memory;

  std::vector<Shape> finished;
  int failures = 0;

  void run(const std::vector<std::int64_t>& lengths) {
    Sizer sizer{{.has_lengths = true}, nullptr};
    Schedule schedule{most_items};
    schedule.load(lengths);
    std::vector<int> seen(lengths.size());
    const auto read = [&](Bytes spare) { sizer.read({{"cuda:0", 16_GiB, {}, {}, {}, spare}}); };
    for (std::size_t step = 0;; ++step) {
      read(room(step));
      const auto batch = schedule.next(sizer);
      if (!batch) break;
      (void)sizer.prepare(batch->shape, static_cast<std::int64_t>(batch->indices.front()));
      const Bytes peak = workload.peak(batch->shape.batch_size, batch->shape.length);
      const Bytes now = room(step + 1);  // a neighbour may arrive while the batch runs
      if (peak > now || batch->shape.batch_size > hidden_limit) {
        ++failures;
        read(now);
        const Bytes reached = std::min(peak, now) * 0.8;
        const Failure failure{hidden_failure, peak - reached};
        REQUIRE(sizer.failed(failure, {{"cuda:0", reached, reached, reached}}) == Verdict::again);
      } else if (sizer.succeeded({{"cuda:0", peak, peak, peak}}) == Verdict::done) {
        schedule.finished(time(batch->shape));
        finished.push_back(batch->shape);
        for (const std::size_t index : batch->indices) ++seen[index];
      }
    }
    CHECK(seen == std::vector<int>(lengths.size(), 1));
  }

  [[nodiscard]] std::int64_t typical_size() const {
    return finished[finished.size() * 3 / 4].batch_size;
  }
};

std::vector<std::int64_t> alike(std::size_t count, std::int64_t length) {
  return std::vector<std::int64_t>(count, length);  // NOLINT(modernize-return-braced-init-list)
}

}  // namespace

TEST_CASE("every item is run once and nothing runs out, on any workload") {
  auto random = seeded(9);
  for (int trial = 0; trial < 40; ++trial) {
    Simulation simulation{.workload = random_workload(random)};
    std::vector<std::int64_t> lengths(random() % 3000);
    for (std::int64_t& length : lengths) length = log_uniform(random, 512);
    simulation.run(lengths);
    CHECK(simulation.failures == 0);
  }
}

TEST_CASE("where larger is faster, batches grow to fill the budget") {
  Simulation simulation;
  simulation.run(alike(20'000, 128));
  CHECK(simulation.typical_size() == inference.largest(128, 4_GiB * 0.9));
}

TEST_CASE("where larger is no faster, batches stop growing, on a noisy machine too") {
  auto random = seeded(10);
  Simulation simulation;
  simulation.time = [&](Shape shape) {
    const double noise = random() % 4 == 0 ? 1.5 : 1;
    return Seconds{noise * static_cast<double>(200 + shape.work()) * 1e-5};
  };
  simulation.run(alike(20'000, 64));
  CHECK(simulation.typical_size() >= 8);
  CHECK(simulation.typical_size() <= 64);
}

TEST_CASE("a machine that speeds up during a try does not make larger batches seem faster") {
  const auto typical_size = [](std::size_t from_batch, double speed) {
    Simulation simulation;
    simulation.time = [&](Shape shape) {
      const double now = simulation.finished.size() < from_batch ? 1 : speed;
      return Seconds{static_cast<double>(200 + shape.work()) * 1e-5 / now};
    };
    simulation.run(alike(5000, 64));
    return simulation.typical_size();
  };
  const std::int64_t steady = typical_size(0, 1);
  for (std::size_t from_batch = 0; from_batch < 60; ++from_batch) {
    CAPTURE(from_batch);
    CHECK(typical_size(from_batch, 1.25) <= steady);
  }
}

TEST_CASE("an item that is not worth its length does not set the pace") {
  Simulation simulation;
  simulation.room = [](std::size_t) { return 8192_GiB; };
  simulation.time = [](Shape shape) {  // the model reads only the first 256
    const std::int64_t work = shape.batch_size * std::min<std::int64_t>(shape.length, 256);
    return Seconds{static_cast<double>(200 + work) * 1e-5};
  };
  auto lengths = alike(40'000, 64);
  lengths[7] = 50'000;
  simulation.run(lengths);
  CHECK(simulation.typical_size() <= 64);
}

TEST_CASE("a neighbour that comes and goes all day leaves no mark") {
  Simulation simulation;
  simulation.room = [](std::size_t step) { return step < 200 && step % 20 > 16 ? 1_GiB : 4_GiB; };
  simulation.run(alike(200'000, 128));
  CHECK(simulation.finished[205].batch_size == inference.largest(128, 4_GiB * 0.9));
}

TEST_CASE("a probe that went on only by evicting the cache proves no larger batch") {
  for (const bool evicted : {false, true}) {
    Sizer sizer{{.calibrating = true}, nullptr};
    sizer.read({{.device = "cuda:0", .total = 10_GiB, .spare = 10_GiB}});
    for (const std::int64_t size : {1, 100}) {
      const Bytes live = 60_MiB * static_cast<double>(size);
      (void)sizer.prepare({size, 1}, std::nullopt);
      (void)sizer.succeeded({{"cuda:0", live, live, live, std::nullopt, evicted}});
    }
    sizer.keep_below_evictions();
    CHECK((sizer.state().batch_size(1) < 100) == evicted);
  }
}

TEST_CASE("a heap that keeps freed blocks is trimmed now and then, and a steady one never") {
  for (const Bytes kept_by_each : {Bytes{}, 4_MiB}) {
    Sizer sizer{{}, nullptr};
    Bytes idle;
    int trims = 0;
    for (int batch = 0; batch < 100; ++batch) {
      sizer.read({{.device = "cpu", .total = 64_GiB, .held = 1_GiB + idle, .spare = 32_GiB}});
      if (!sizer.prepare({1, 1}, std::nullopt).release.empty()) {
        idle = {};
        if (batch >= 10) ++trims;
      }
      (void)sizer.succeeded({{"cpu", 40_MiB, 40_MiB, 40_MiB}});
      idle += kept_by_each;
      CHECK(idle <= 24_MiB);
    }
    CHECK(trims <= (kept_by_each == Bytes{} ? 0 : 15));
  }
}

TEST_CASE("the device that the error names is blamed, and not the one with less room") {
  Sizer sizer{{}, nullptr};
  sizer.read({{"cpu", 8_GiB, {}, {}, {}, 2_GiB}, {"cuda:0", 16_GiB, {}, {}, {}, 15_GiB}});
  const auto fail = [&] {
    (void)sizer.prepare({1, 1}, 0);
    return sizer.failed({FailureKind::out_of_memory, 30_GiB, Side::card}, {{"cpu"}, {"cuda:0"}});
  };
  CHECK(fail() == Verdict::again);
  CHECK_THROWS_WITH_AS(fail(), doctest::Contains("30.0 GiB on cuda:0"), DoesNotFit);
}

TEST_CASE("batches shrink when a neighbour arrives, and grow when it leaves") {
  Simulation simulation;
  simulation.room = [](std::size_t step) { return step >= 15 && step < 30 ? 1_GiB : 4_GiB; };
  simulation.run(alike(40'000, 128));
  CHECK(simulation.failures == 1);
  CHECK(simulation.finished[25].batch_size == inference.largest(128, 1_GiB * 0.9));
  CHECK(simulation.typical_size() == inference.largest(128, 4_GiB * 0.9));
}

TEST_CASE("a limit that brim cannot see is met only rarely") {
  for (const FailureKind kind : {FailureKind::out_of_memory, FailureKind::too_large}) {
    Simulation simulation{.hidden_limit = 100, .hidden_failure = kind};
    simulation.run(alike(100'000, 128));
    CHECK(simulation.failures <= 8);
    CHECK(simulation.typical_size() >= 50);
  }
}

TEST_CASE("an item that cannot fit alone is named, after a second try") {
  Simulation simulation;
  try {
    simulation.run({10, 20, 9000, 30});
    FAIL("it cannot fit");
  } catch (const DoesNotFit& error) {
    CHECK(error.index == 2);
    CHECK(error.length == 9000);
    CHECK(error.needed == inference.peak(1, 9000));
    CHECK(error.available == 4_GiB);
  }
  CHECK(simulation.failures == 2);
}

}  // namespace brim
