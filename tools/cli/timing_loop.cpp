#include <tutti/runtime/comm/backends.h>
#include <tutti/tools/cli/launcher.h>
#include <tutti/tools/cli/timing_loop.h>
#include <tutti/tools/workload/timing.h>

#include <algorithm>

namespace tutti::cli {
namespace {

/// Takes the maximum over the ranks for each sample, and returns the median of those maxima.
double median_of_slowest(Communicator& communicator, std::vector<double> times) {
  std::vector<double> all(times.size() * communicator.ranks());
  communicator.exchange(std::as_bytes(std::span(times)), std::as_writable_bytes(std::span(all)));
  for (std::size_t i = 0; i < all.size(); ++i)
    times[i % times.size()] = std::max(times[i % times.size()], all[i]);
  // Drop the first sample, which includes warm-up costs such as creating the plan.
  if (times.size() > 1) times.erase(times.begin());
  return median(std::move(times));
}

/// Returns the number of calls in one sample. On a GPU, several calls are queued back to back, as
/// in nccl-tests, to amortize the cost of synchronizing.
int calls_per_sample(Communicator& communicator, const RankBuffers& buffers) {
  if (!uses_gpus(communicator.backend())) return 1;
  const std::int64_t elements = std::ranges::max(
      communicator.exchange(std::max(buffers.input().count(), buffers.output().count())));
  return static_cast<int>(std::clamp<std::int64_t>((64 << 20) / (elements + 1), 1, 20));
}

}  // namespace

std::vector<Timing> time_interleaved(Communicator& communicator, const RankBuffers& buffers,
                                     const SeededData& data,
                                     const std::vector<std::function<void()>>& candidates,
                                     const std::function<void()>& change_arguments) {
  constexpr double budget_microseconds = 200'000;  // Excludes setup and checking.
  constexpr int max_samples = 2000;
  std::vector<std::vector<double>> times(candidates.size());
  const bool is_on_host = !uses_gpus(communicator.backend());
  const int calls = calls_per_sample(communicator, buffers);
  if (!is_on_host) {
    data.write_input(buffers);
    // Warm up outside the budget, because creating the plan could use all of it.
    for (const auto& candidate : candidates) time_call(communicator, std::cref(candidate));
  }
  const auto sample_each = [&] {
    if (change_arguments) change_arguments();
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (is_on_host) data.write_input(buffers);
      const double microseconds = time_call(communicator, [&] {
        for (int call = 0; call < calls; ++call) candidates[i]();
      });
      times[i].push_back(microseconds / calls);
    }
  };
  // After each batch of samples, rank 0 tells the others the size of the next, or 0 to stop. That
  // exchange disturbs the timing, so the batches double in size to keep it rare.
  double spent = 0;
  for (int samples = 0, batch = 1; batch > 0;) {
    spent += microseconds_of([&] {
      for (int sample = 0; sample < batch; ++sample) sample_each();
    });
    samples += batch;
    const double samples_left = (budget_microseconds - spent) / (spent / samples) - 1;
    batch = communicator.exchange(static_cast<int>(
        std::clamp<double>(samples_left, 0, std::min(samples, max_samples - samples))))[0];
  }

  std::vector<Timing> timings;
  if (change_arguments) change_arguments();
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    data.prepare(buffers);
    const double checked = time_call(communicator, std::cref(candidates[i]));
    if (is_on_host) times[i].push_back(checked);
    timings.push_back({median_of_slowest(communicator, times[i]),
                       merge_wrong_elements(communicator, data.check(buffers))});
  }
  return timings;
}

}  // namespace tutti::cli
