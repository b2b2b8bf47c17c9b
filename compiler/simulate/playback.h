// Plays a schedule in time, message by message.
//
//   - A block moves one message at a time, at its own rate, and goes through its steps in order.
//   - A message starts once its dependency has finished, its data has arrived, and the FIFO that it
//     goes into has a free slot.
//   - A link carries the messages on it in the order in which they started. A message ends when its
//     block and each link of its route are through with it, and arrives one hop later.
//   - Chunks that are larger than a message take several equal passes over all steps.
#pragma once

#include <tutti/compiler/simulate/course.h>

#include <cstdint>
#include <vector>

namespace tutti {

/// How a size is cut.
struct Passes {
  Passes(const Course& course, std::int64_t buffer_bytes);

  std::int64_t count = 1;
  double bytes = 0;  ///< Of the larger buffer, in each.
  int message_chunks = 1;

  int messages_of(const Step& step) const {
    return step.type == StepType::nop ? 1 : (step.count - 1) / message_chunks + 1;
  }
};

/// What a step does with one message. Times are microseconds.
struct Action {
  int step = 0;
  int pass = 0;
  double start = 0;
  double end = 0;
  int cause = none;           ///< The action that it waited for last.
  bool held_by_link = false;  ///< Its block alone would have been faster.
};

struct Playback {
  double time = 0;  ///< When the last action ends.
  bool hangs = false;
  std::vector<Action> actions{};  ///< Each after all that it needs.
};

enum class Keep : std::uint8_t { time, actions };

/// Plays the first `count` of the passes.
Playback play(const Course& course, const Passes& passes, int count, Keep keep);

}  // namespace tutti
