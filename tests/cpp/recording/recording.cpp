#include "brim/recording.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "testing.hpp"

namespace brim {

TEST_CASE("a C++ program records its phases and reads them back") {
  const TemporaryDirectory directory;
  const auto path = directory.path() / "run.brim";
  mark("unrecorded");
  {
    const Recording run = record(path, {.devices = {{"cpu"}}});
    mark("load");
    const auto step = phase("step");
    CHECK_FALSE(run.summary().complete);
    CHECK_FALSE(run.summary().phases.back().finished);
  }
  const Summary summary = read(path).summary();
  CHECK(summary.complete);
  REQUIRE(summary.phases.size() == 2);
  CHECK(summary.phases[1].name == "step");
  CHECK(summary.phases[1].parent == 0);
  CHECK(summary.phases[1].finished);
  CHECK(summary.host->peak.memory > 1_MiB);
  CHECK(to_string(summary).find("\n  step") != std::string::npos);

  read(path).export_to(directory.path() / "run.csv");
  CHECK(read_file(directory.path() / "run.csv", 1_MiB).starts_with("time,elapsed,device,phase,"));
  CHECK_THROWS_AS(read(path).export_to(directory.path() / "run.png"), std::invalid_argument);
  CHECK_THROWS_AS(static_cast<void>(record(path, {.devices = {{"cpu"}}})), Error);
}

TEST_CASE("a phase that an exception leaves is not finished") {
  const Recording run = record({}, {.devices = {{"cpu"}}});
  const auto step = [] {
    const auto failing = phase("step");
    throw Error{"no"};
  };
  CHECK_THROWS_AS(step(), Error);
  CHECK_FALSE(run.summary().phases.at(0).finished);
}

TEST_CASE("threads mark and read at once, while recordings start and stop") {
  constexpr int writers = 3;
  constexpr std::int64_t enough = 10;
  const TemporaryDirectory directory;
  const RecordOptions options{.interval = Seconds{0.001}, .devices = {{"cpu"}}};
  const Recording run = record(directory.path() / "run.brim", options);
  std::atomic<std::int64_t> rounds = 0;
  std::atomic<std::int64_t> readings = 0;
  std::atomic<bool> went_back = false;
  {
    std::vector<std::jthread> threads;
    for (int writer = 0; writer < writers; ++writer) {
      threads.emplace_back([&](const std::stop_token& stop) {
        for (; !stop.stop_requested(); ++rounds) {
          mark("mark");
          const auto outer = phase("outer");
          const auto inner = phase("inner");
          std::this_thread::sleep_for(std::chrono::milliseconds{20});
        }
      });
    }
    for (const Recording& shared : {run, run, read(run.path())}) {
      threads.emplace_back([&, shared](const std::stop_token& stop) {
        for (std::size_t seen = 0; !stop.stop_requested(); ++readings) {
          const std::size_t now = shared.summary().phases.size();
          if (now < std::exchange(seen, now)) went_back = true;
          std::this_thread::sleep_for(std::chrono::milliseconds{20});
        }
      });
    }
    // Past a second, so that the thread that saves the file has had a turn.
    while (rounds < enough || readings < enough || run.summary().duration < Seconds{1.1}) {
      const Recording passing = record({}, options);
      std::this_thread::sleep_for(std::chrono::milliseconds{50});
      const std::jthread stopper{[&] { passing.stop(); }};
      passing.stop();
      CHECK(passing.summary().complete);
    }
  }
  run.stop();

  const Summary summary = run.summary();
  std::map<std::string, std::int64_t> finished;
  for (const Summary::Phase& each : summary.phases) finished[each.name] += each.finished ? 1 : 0;
  for (const char* name : {"mark", "outer", "inner"}) CHECK(finished[name] == rounds.load());
  CHECK(std::ranges::all_of(summary.phases, [&](const Summary::Phase& each) {
    return each.name != "inner" || each.parent.has_value();
  }));
  CHECK_FALSE(went_back.load());
  // Under a sanitizer, the test's own memory does grow.
  for (const Summary::Note& note : summary.notes) CHECK(note.kind == "growth");
}

}  // namespace brim
