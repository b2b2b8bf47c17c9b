// What the host and the kernels share. Every pointer is one that the launch's GPU can follow.
#pragma once

#include <tutti/runtime/tables.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

using Word = std::uint64_t;

inline constexpr int most_lanes = 512;
inline constexpr int fewest_lanes = 32;
/// Of a lane, so that a multiprocessor holds a block of `most_lanes`.
inline constexpr int most_registers = 128;
/// In one process. Their buffers are arguments of the kernel, which has 4 KiB for those.
inline constexpr int most_ranks = 128;

/// `round` takes a RoundLaunch, and the others a Launch.
enum class Kernel : std::uint8_t { simple, low_latency, probe, round };

/// As nvcc built it.
const void* kernel_address(Kernel kernel);

/// A step that could not go on, in one word that is never 0.
struct Stall {
  int plan = 0;  ///< Among those of its team.
  int command = none;
  Wait wait = Wait::nothing;

  constexpr Word pack() const {
    return Word{1} * plan << 32 | Word{1} * (command + 1) << 4 | static_cast<Word>(wait);
  }
  static constexpr Stall unpack(Word word) {
    return {static_cast<int>(word >> 32), static_cast<int>(word >> 4 & 0xfffffff) - 1,
            static_cast<Wait>(word & 15)};
  }
};

/// How the kernels of a process and its host tell each other of a fault. It is in the host's
/// memory.
struct Alarm {
  Word abort = 0;      ///< Once it is set, every wait gives up.
  Word mismatch = 0;   ///< A Stall: that step's message belongs to another call.
  Word own_stall = 0;  ///< A Stall on a block of the same rank.
  Word awaited = 0;    ///< Between rounds, a Stall for the group that NCCL is moving.
  Word rounds = 0;     ///< That have run, so that a group is not taken for the one before.
};

/// What the kernels need of a plan and a call, however their messages travel.
struct Job {
  Dimensions dimensions{};
  BoxTables boxes{};
  const int* contributions = nullptr;
  Call call{};
  int plan = 0;
  /// Copies of the grid, which take the passes in turn. Each has its own FIFOs and scratch.
  int stripes = 1;
  Alarm* alarm = nullptr;

  /// Ranks that differ in any call so far differ in this.
  constexpr std::uint32_t signature() const {
    return static_cast<std::uint32_t>(call.history) + static_cast<int>(call.type);
  }
};

// The interpreter.

enum class Scope : std::uint8_t { gpu, system };

/// LL's unit. Each word has four bytes of data, and above them its message's flag.
struct alignas(16) Line {
  Word first = 0;
  Word second = 0;
};

/// LL gives credit for eight messages at once, and has twice the slots so that eight are in flight.
inline constexpr int ll_batch = 8;
inline constexpr int ll_depth = 2 * ll_batch;

/// The sender writes it, in the receiver's memory.
struct alignas(128) Inbox {
  std::array<Word, ll_depth> stamps{};  ///< By slot: which message is there, and of which call.
  Word probe = 0;
};

/// The receiver writes it, in the sender's memory.
struct alignas(128) Credit {
  Word taken = 0;     ///< Messages so far.
  Word greeting = 0;  ///< A stamp of the launch that it is in.
  Word probe = 0;
};

/// A connection, as one of its ends sees it.
struct Link {
  Inbox* inbox = nullptr;
  Credit* credit = nullptr;
  std::byte* slots = nullptr;
  std::int64_t slot_bytes = 0;
  int peer = none;
  Scope scope = Scope::gpu;
  bool is_direct = false;  ///< Some messages go straight into the receiver's buffer.
};

/// What a block keeps between launches, since a graph that is replayed repeats its arguments.
struct alignas(128) Tally {
  Word progress = 0;  ///< Its epoch, and below that its steps up to the last that signalled.
  Word epoch = 0;
  Word launches = 0;
  Word sent = 0;
  Word taken = 0;
};

/// So many steps of a block of the same rank.
struct Prerequisite {
  int sibling = 0;
  int steps = 0;
};

struct Step {
  Command command{};
  int number = 0;  ///< In the Script.
  int first_prerequisite = 0;
  int prerequisites = 0;
  bool sends_directly = false;  ///< Into `far_dst` on the receiver.
  bool receives_directly = false;
  Address far_dst{};
};

/// All that one thread block needs.
struct Station {
  RankEntry rank{};
  RankEntry
      receiver{};  ///< If it writes there directly. That is then a thread, whose seat is its rank.
  int seat = 0;    ///< Of its rank among those of the process.
  int stripe = 0;
  int sibling = 0;  ///< Its place among the blocks of its rank.
  int siblings = 1;
  int first_step = 0;
  int end_step = 0;
  Link in{};
  Link out{};
  Tally* tallies = nullptr;  ///< By sibling.
  std::byte* workspace = nullptr;
};

struct Buffers {
  std::byte* input = nullptr;
  std::byte* output = nullptr;
};

struct Launch {
  Job job{};
  const Station* stations = nullptr;  ///< By block.
  const Step* steps = nullptr;
  const Prerequisite* prerequisites = nullptr;
  Word* stalls = nullptr;  ///< Beside the alarm: for each rank, a Stall on that rank.
  std::uint64_t timeout_nanoseconds = 0;
  bool is_direct_between_gpus = false;        ///< Peer access covers all the buffers.
  std::array<Buffers, most_ranks> buffers{};  ///< By seat.

  constexpr Call call_of(int seat) const {
    Call call = job.call;
    call.input = buffers[seat].input;
    call.output = buffers[seat].output;
    return call;
  }
};

// A round between two groups of NCCL's sends and receives.

/// A message has a piece for each stripe: the call's signature, and then that stripe's chunks.
struct Staging {
  static constexpr std::int64_t header_bytes = 16;

  std::byte* base = nullptr;
  std::int64_t slice_bytes = 0;
  int stripes = 1;

  constexpr std::int64_t offset(Berth berth) const {
    return stripes * (berth.messages * header_bytes + berth.chunks * slice_bytes);
  }
  constexpr std::byte* piece(Berth berth, int count, int stripe) const {
    return base + offset(berth) + stripe * (header_bytes + count * slice_bytes);
  }
};

/// A stripe's own, between launches.
struct alignas(128) RoundTally {
  Word rounds = 0;
  Word is_spoilt = 0;  ///< It has received a message of another call, and so sends only such.
};

struct RoundLaunch {
  Job job{};
  RankEntry rank{};
  const RoundStep* steps = nullptr;
  int step_count = 0;
  std::int64_t offset = 0;  ///< Of the first stripe's pass, into each chunk.
  bool is_first = false;    ///< Of the rounds of a pass.
  bool is_last = false;
  Word awaited = 0;  ///< For the alarm.
  Staging staging{};
  RoundTally* tallies = nullptr;
  std::byte* workspace = nullptr;
  std::int64_t workspace_bytes = 0;  ///< Of each stripe.
};

static_assert(sizeof(Launch) <= 4096);

}  // namespace tutti::cuda
