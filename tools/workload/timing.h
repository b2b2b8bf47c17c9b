// Wall-clock timing helpers for the command and the benchmarks.
#pragma once

#include <tutti/runtime/communicator.h>

#include <algorithm>
#include <chrono>
#include <vector>

namespace tutti {

template <class Work>
double microseconds_of(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Returns this rank's time in microseconds for a call that all ranks start together. A barrier
/// also follows the call, so that a rank that finishes early does not start other work and take a
/// core from a rank that is still being timed.
template <class Call>
double time_call(Communicator& communicator, Call call) {
  communicator.barrier();
  const double microseconds = microseconds_of([&] {
    call();
    communicator.synchronize();
  });
  communicator.barrier();
  return microseconds;
}

/// Returns the median, or the upper of the two middle samples. `samples` must not be empty.
inline double median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

}  // namespace tutti
