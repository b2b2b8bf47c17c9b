// Compares reshards of a 4096x4096 f32 tensor on 2 ranks with memcpy on the same threads. Each rank
// copies as many bytes as it reads or writes in the reshard, whichever is more. The two alternate,
// the input is rewritten before each, and the reshard's result is checked.
#include <tutti/tools/workload/seeded_data.h>
#include <tutti/tools/workload/timing.h>

#include <fmt/core.h>

#include <array>
#include <cstring>

using namespace tutti;

namespace {

constexpr int ranks = 2;
constexpr int samples = 21;

struct Times {
  std::vector<double> reshard;
  std::vector<double> copy;
};

Times measure(Communicator& communicator, const Reshard& reshard) {
  const int rank = communicator.rank();
  const Plan plan = communicator.load(reshard);
  const RankBuffers buffers(communicator, plan.collective(), {});
  const SeededData data(plan.collective(), rank, {});
  data.prepare(buffers);

  const std::size_t bytes =
      sizeof(float) * std::max(buffers.input().count(), buffers.output().count());
  const Memory from = communicator.allocate(bytes);
  const Memory to = communicator.allocate(bytes);
  Times times;
  for (int sample = 0; sample < samples; ++sample) {
    data.write_input(buffers);
    times.reshard.push_back(time_call(communicator, [&] { buffers.run(plan); }));
    std::memset(from.address(), sample, bytes);
    times.copy.push_back(
        time_call(communicator, [&] { std::memcpy(to.address(), from.address(), bytes); }));
  }
  if (const WrongElements wrong = data.check(buffers); wrong.count > 0)
    throw ProgramError(wrong.first);
  return times;
}

/// Takes the two ranks' times in microseconds. Keeps the larger time of each sample, and returns
/// the median of those.
double median_milliseconds(std::vector<double> first, const std::vector<double>& second) {
  std::ranges::transform(first, second, first.begin(), std::ranges::max);
  return median(first) / 1e3;
}

}  // namespace

int main() try {
  fmt::print("{:<14}{:>14}{:>14}{:>8}\n", "", "reshard (ms)", "memcpy (ms)", "ratio");
  for (const auto& [from, to] :
       {std::pair{"S(0)", "S(1)"}, {"S(0)", "R"}, {"P", "S(0)"}, {"P", "R"}}) {
    const Reshard reshard(Layout::parse("4096x4096", "2", from),
                          Layout::parse("4096x4096", "2", to));
    std::array<Times, ranks> times;
    Communicator::threads(ranks, [&](Communicator& communicator) {
      times[communicator.rank()] = measure(communicator, reshard);
    });
    const double reshard_ms = median_milliseconds(times[0].reshard, times[1].reshard);
    const double copy_ms = median_milliseconds(times[0].copy, times[1].copy);
    fmt::print("{:<14}{:>14.2f}{:>14.2f}{:>8.2f}\n", fmt::format("{} to {}", from, to), reshard_ms,
               copy_ms, reshard_ms / copy_ms);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
