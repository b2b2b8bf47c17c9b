// One connection between two ranks. All zeros is how it starts, and no count ever wraps.
#pragma once

#include <tutti/runtime/pass.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tutti::cpu {

/// Where the data of a large message is: in a slot, or in the buffers of one of the two ranks.
struct Parcel {
  Range range;  ///< Its base counts from the group's origin.
  bool is_loan = false;
};

/// The receiver spins on the first cache line, so the sender writes all of that at once, and last.
struct alignas(64) Envelope {
  static constexpr std::int64_t front_room = 48;
  static constexpr std::int64_t room = 256;

  std::atomic<std::uint64_t> number;  ///< Counts from 1. Storing it publishes the rest.
  std::uint64_t signature = 0;        ///< Of the sender's call.
  /// The data if it fits, or a Parcel for data that is too large even for `back`.
  alignas(16) std::array<std::byte, front_room> front{};
  std::array<std::byte, room> back{};

  std::byte* contents(std::int64_t bytes) {
    return bytes <= front_room ? front.data() : back.data();
  }
};

static_assert(offsetof(Envelope, back) == 64 && sizeof(Parcel) <= Envelope::front_room);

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
