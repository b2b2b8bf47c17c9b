// One connection between two threads.
#pragma once

#include <tutti/runtime/pass.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace tutti::cpu {

/// One cache line, so that a small message arrives with its own flag.
struct alignas(64) Envelope {
  static constexpr std::int64_t room = 48;

  std::atomic<std::uint64_t> number;  ///< Counts from 1. Storing it publishes the rest.
  std::uint64_t signature = 0;        ///< Of the sender's call.
  /// The data if it fits, and otherwise its Range: in a slot, or in the sender's own buffers.
  alignas(16) std::array<std::byte, room> contents{};
};

static_assert(sizeof(Envelope) == 64 && sizeof(Range) <= Envelope::room);

struct Fifo {
  static constexpr int most_envelopes = 8;

  /// Envelopes go round all their places, however few slots there are: a line that the receiver
  /// has not touched lately is quicker to write.
  Envelope& envelope(std::uint64_t number) { return envelopes[number % most_envelopes]; }

  std::array<Envelope, most_envelopes> envelopes;
  /// The messages that the receiver is done with. Storing it frees a slot, or returns a loan.
  alignas(64) std::atomic<std::uint64_t> taken;
};

}  // namespace tutti::cpu
