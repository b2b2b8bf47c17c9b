// A discrete-event simulation of a schedule, message by message. The model:
//
//   - A thread block runs its steps in order, and moves one message at a time at its own bandwidth.
//   - A message starts when the step's dependency has finished, its incoming data has arrived, and
//     its outgoing FIFO has a free slot.
//   - A link serves messages in the order in which they start. A message ends when its block and
//     every link of its route have finished it, and arrives one hop latency later.
//   - If a chunk is larger than a message, the whole step list runs in several equal iterations.
#pragma once

#include <tutti/compiler/simulate/routed_schedule.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// How a call is divided into iterations and messages. `buffer_bytes` is the size of the larger
/// buffer, which is the larger of a rank's input and output.
struct IterationSplit {
  IterationSplit(const RoutedSchedule& routed, std::int64_t buffer_bytes);

  std::int64_t count = 1;  ///< The number of iterations.
  double bytes = 0;        ///< Bytes of the larger buffer per iteration.
  int chunks_per_message = 1;

  int messages_of(const Step& step) const {
    return step.type == StepType::nop ? 1 : (step.count - 1) / chunks_per_message + 1;
  }
};

/// The work of one step on one message. Times are in microseconds.
struct TimelineEvent {
  int step = 0;
  int iteration = 0;
  double start = 0;
  double end = 0;
  int cause = none;         ///< The index of the event that set the start, or `none`.
  bool link_bound = false;  ///< True if a link, and not the thread block, set the end.
};

struct Timeline {
  double time = 0;                      ///< When the last event ends, in microseconds.
  bool hangs = false;                   ///< True if the schedule deadlocks.
  std::vector<TimelineEvent> events{};  ///< Each comes after the events that it depends on.
};

enum class TimelineDetail : std::uint8_t { time_only, all_events };

/// Simulates the first `count` iterations. The timeline lists its events only if `detail` is
/// `all_events`.
Timeline simulate_iterations(const RoutedSchedule& routed, const IterationSplit& split, int count,
                             TimelineDetail detail);

}  // namespace tutti
