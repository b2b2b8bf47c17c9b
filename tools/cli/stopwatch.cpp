#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/launch.h>
#include <tutti/tools/cli/stopwatch.h>
#include <tutti/tools/workload/timing.h>

#include <algorithm>

namespace tutti::cli {
namespace {

double median_of_slowest(Communicator& communicator, std::vector<double> times) {
  std::vector<double> all(times.size() * communicator.ranks());
  communicator.exchange(std::as_bytes(std::span(times)), std::as_writable_bytes(std::span(all)));
  for (std::size_t i = 0; i < all.size(); ++i)
    times[i % times.size()] = std::max(times[i % times.size()], all[i]);
  if (times.size() > 1) times.erase(times.begin());  // it made the plan, and warmed the FIFOs
  return median(std::move(times));
}

/// A GPU gets several calls in a row, as in nccl-tests, so that one wait for it serves them all.
int calls_in_a_row(Communicator& communicator, const RankBuffers& buffers) {
  if (!uses_gpus(communicator.backend())) return 1;
  const std::int64_t elements = std::ranges::max(
      communicator.exchange(std::max(buffers.input().count(), buffers.output().count())));
  return static_cast<int>(std::clamp<std::int64_t>((64 << 20) / (elements + 1), 1, 20));
}

}  // namespace

std::vector<Timing> time_turns(Communicator& communicator, const RankBuffers& buffers,
                               const SeededData& data,
                               const std::vector<std::function<void()>>& contenders) {
  constexpr double budget_microseconds = 200'000;  // set-up and checking come on top
  constexpr int max_turns = 2000;
  std::vector<std::vector<double>> times(contenders.size());
  const bool is_on_host = !uses_gpus(communicator.backend());
  const int calls = calls_in_a_row(communicator, buffers);
  if (!is_on_host) {
    data.write_input(buffers);
    // The plan is made here, which may take the whole budget.
    for (const auto& contender : contenders) time_call(communicator, std::cref(contender));
  }
  const auto take_turn = [&] {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      if (is_on_host) data.write_input(buffers);
      const double microseconds = time_call(communicator, [&] {
        for (int call = 0; call < calls; ++call) contenders[i]();
      });
      times[i].push_back(microseconds / calls);
    }
  };
  // Batches grow, so that agreeing on whether to go on disturbs few of the calls.
  double spent = 0;
  for (int turns = 0, batch = 1; batch > 0;) {
    spent += microseconds_of([&] {
      for (int turn = 0; turn < batch; ++turn) take_turn();
    });
    turns += batch;
    const double affordable = (budget_microseconds - spent) / (spent / turns) - 1;
    batch = communicator.exchange(
        static_cast<int>(std::clamp<double>(affordable, 0, std::min(turns, max_turns - turns))))[0];
  }

  std::vector<Timing> timings;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    data.prepare(buffers);
    const double checked = time_call(communicator, std::cref(contenders[i]));
    if (is_on_host) times[i].push_back(checked);
    timings.push_back(
        {median_of_slowest(communicator, times[i]), add_up(communicator, data.check(buffers))});
  }
  return timings;
}

}  // namespace tutti::cli
