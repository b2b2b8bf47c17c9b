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

/// This rank's microseconds in a call that all ranks start together. None goes on until all are
/// done, since that would take a core from those that are not.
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

inline double median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return *middle;
}

}  // namespace tutti
