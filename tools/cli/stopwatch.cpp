#include <tutti/runtime/data/timing.h>
#include <tutti/tools/cli/launch.h>
#include <tutti/tools/cli/stopwatch.h>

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

}  // namespace

std::vector<Timing> time_turns(Communicator& communicator, const RankBuffers& buffers,
                               const SeededData& data,
                               const std::vector<std::function<void()>>& contenders) {
  constexpr double budget_microseconds = 200'000;  // set-up and checking come on top
  constexpr int most_turns = 2000;
  std::vector<std::vector<double>> times(contenders.size());
  const auto take_turn = [&] {
    for (std::size_t i = 0; i < contenders.size(); ++i) {
      data.write_input(buffers);
      times[i].push_back(time_call(communicator, std::cref(contenders[i])));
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
    batch = communicator.exchange(static_cast<int>(
        std::clamp<double>(affordable, 0, std::min(turns, most_turns - turns))))[0];
  }

  std::vector<Timing> timings;
  for (std::size_t i = 0; i < contenders.size(); ++i) {
    data.prepare(buffers);
    times[i].push_back(time_call(communicator, std::cref(contenders[i])));
    timings.push_back(
        {median_of_slowest(communicator, times[i]), add_up(communicator, data.check(buffers))});
  }
  return timings;
}

}  // namespace tutti::cli
