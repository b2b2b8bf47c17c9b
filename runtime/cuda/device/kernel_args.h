// The data structures that the host and the kernels share: kernel arguments, the layout of each
// rank's pool, and the words that report failures. Every pointer is valid on the GPU of the launch.
#pragma once

#include <tutti/runtime/common/box_cursor.h>
#include <tutti/runtime/common/call_args.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/common/wait_reason.h>
#include <tutti/runtime/cuda/device/plan_page.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

using Word = std::uint64_t;

/// The largest and the smallest number of threads per block.
inline constexpr int max_threads = 512;
inline constexpr int min_threads = 32;
/// The register limit per thread, at which a block of `max_threads` just fits on one SM.
inline constexpr int max_registers = 128;

/// `simple` and `low_latency` take KernelArgs, `probe` takes ProbeArgs, `round` takes RoundArgs,
/// and `round_sync` takes RoundSyncArgs.
enum class Kernel : std::uint8_t { simple, low_latency, probe, round, round_sync };

/// Returns the kernel's address for cudaLaunchKernel.
const void* kernel_address(Kernel kernel);

/// Describes what a kernel was waiting for, so that the host can write an error message. The fields
/// mean the same as in BlockedWait. The packed form is one word that is never 0.
struct WaitRecord {
  static constexpr int plan_bits = 20;

  int plan_id = 0;
  WaitReason reason = WaitReason::entry;
  int peer = 0;  ///< Packed into 14 bits, and `position` into 27.
  int position = 0;

  constexpr Word pack() const {
    return Word{1} * plan_id << 44 | Word{1} * position << 17 | Word{1} * peer << 3 |
           static_cast<Word>(reason);
  }
  static constexpr WaitRecord unpack(Word word) {
    return {static_cast<int>(word >> 44), static_cast<WaitReason>(word & 7),
            static_cast<int>(word >> 3 & 0x3fff), static_cast<int>(word >> 17 & 0x7ffffff)};
  }
};

/// What one rank's kernels report to the host. The words are in mapped host memory, and the kernels
/// access them with relaxed order.
struct RankStatus {
  Word blocked = 0;   ///< The WaitRecord of a wait that timed out or was aborted.
  Word mismatch = 0;  ///< The WaitRecord of a wait for a peer that made a different call.
  /// For the NCCL watchdog (see nccl_connection.h): the WaitRecord of the group of messages that
  /// follows the most recently finished round kernel, or 0 if no group follows it.
  Word awaited = 0;
  Word rounds = 0;  ///< Counts the round kernels, so that the watchdog can tell groups apart.
};

/// The GPU failure protocol. A kernel never traps, because that would corrupt the whole CUDA
/// context. A thread whose wait times out, or that finds data of a different call, stores a
/// WaitRecord to its rank's RankStatus and sets `abort`. Every spinning thread checks `abort`
/// periodically and does the same, so all kernels of the process exit. The host can set `abort`
/// too. FaultMonitor reads the records and throws the error. simple_kernel.h describes how a
/// failure reaches other processes.
struct ErrorFlags {
  Word* abort = nullptr;        ///< One per process and communicator. Never cleared once set.
  RankStatus* ranks = nullptr;  ///< Indexed by rank.
};

/// One uploaded plan, and how the current call is divided among workers and iterations.
struct DevicePlan {
  /// Page p of the launch's r-th rank starts at byte `(p * ranks in the launch + r) * page_bytes`.
  const std::byte* pages = nullptr;
  int page_bytes = 0;
  int id = 0;
  int levels = 0;
  ChunkGeometry geometry{};
  BoxTables boxes{};
  std::int64_t stripe_elements = 0;  ///< Worker k processes the k-th stripe of each chunk.
  std::int64_t slice_elements = 0;   ///< The part of a stripe that one iteration processes.
  std::int64_t slot_bytes = 0;       ///< The space that one slice of one chunk takes in a slot.
  std::int64_t set_bytes = 0;        ///< The size of one of a worker's two sets of Simple slots.

  /// Returns the iterations of one worker. The last worker also processes the elements that do not
  /// divide evenly among the chunks (see common/iteration.h).
  constexpr Iterations iterations(int worker, int workers) const {
    const std::int64_t begin = worker * stripe_elements;
    return {begin, std::min(begin + stripe_elements, geometry.chunk_elements), slice_elements,
            geometry.remainder > 0 && worker == workers - 1};
  }
};

/// The unit of the LL protocol. Each word has 4 bytes of data in its low half, and a 4-byte flag in
/// its high half.
struct alignas(16) LlPacket {
  Word first = 0;
  Word second = 0;

  static constexpr int data_bytes = 8;

  static constexpr LlPacket make(Word data, std::uint32_t flag) {
    return {Word{flag} << 32 | (data & 0xffffffff), Word{flag} << 32 | data >> 32};
  }
  constexpr Word data() const { return (first & 0xffffffff) | second << 32; }
  /// The two words may arrive separately, so both flags must match.
  constexpr bool has_flag(std::uint32_t flag) const {
    return first >> 32 == flag && second >> 32 == flag;
  }
};

/// Counters that persist in device memory. They cannot be kernel arguments, because CUDA graph
/// replay reuses the captured values. Only the worker that owns them accesses them.
struct alignas(32) WorkerCounters {
  Word calls = 0;       ///< Launches of the Simple kernel.
  Word progress = 0;    ///< The `base` of the next iteration (see simple_kernel.h).
  Word iterations = 0;  ///< Iterations of the LL kernel.
  /// Set when a launch fails. The counters then no longer match the peers', so later kernels exit
  /// at once.
  Word has_failed = 0;
};

/// The words that one worker polls. Each rank has one Mailbox per worker, in its own GPU memory,
/// initially zeroed. Element p of each per-rank array is written only by the worker with the same
/// index on rank p. simple_kernel.h and ll_kernel.h define the protocols.
struct alignas(128) Mailbox {
  /// What a worker sends to its peers at the entry barrier. Packet 0 holds the call's history hash,
  /// data type and MemoryKind. Packets 1 and 2 hold the addresses of the input and the output.
  using BarrierEntry = std::array<LlPacket, 3>;

  WorkerCounters counters;
  Word is_aborted;  ///< Set by any peer process whose worker has failed.
  alignas(128) std::array<Word, max_ranks> progress;  ///< Simple: signals and credits.
  std::array<Word, max_ranks> has_stopped;  ///< Simple: the peer's worker has failed and stopped.
  std::array<Word, max_ranks> ll_credits;   ///< LL: the last iteration that the peer has finished.
  std::array<Word, max_ranks> probes;       ///< Set by the probe kernel.
  /// Indexed by the call number modulo 2, and then by the sending rank.
  std::array<std::array<BarrierEntry, max_ranks>, 2> entries;
};

/// The layout of each rank's pool: one Mailbox per worker, then two sets of LL slots per worker,
/// then the Simple kernel's staging slots, and then the FIFOs of p2p/shm_p2p.h. The two kernels
/// have separate slots, so that data left by the Simple kernel cannot be mistaken for an LL flag.
struct PoolLayout {
  std::int64_t ll_offset = 0;
  std::int64_t ll_set_bytes = 0;
  std::int64_t staging_offset = 0;
  std::int64_t fifo_offset = 0;
  std::int64_t bytes = 0;
};

/// Whether peers can access a rank's buffers. The kind selects the plan that a call runs. If the
/// ranks of a call differ in kind, all of them use the lowest.
enum class MemoryKind : std::uint8_t {
  unregistered,  ///< Neither allocated nor registered through tutti.
  unmapped,      ///< Allocated or registered, but some peer has not mapped it yet.
  mapped,        ///< Every peer can access it.
};

/// The arguments of the Simple and LL kernels. In the grid, x is the worker, and y is the index
/// among the ranks that this launch serves.
struct KernelArgs {
  std::array<DevicePlan, 3> plans{};  ///< Indexed by MemoryKind.
  MemoryKind memory = MemoryKind::unregistered;
  DataType type = DataType::f32;
  Op op = Op::sum;
  bool accumulates_in_f32 = false;  ///< As in CallArgs.
  bool is_idle = false;             ///< As in CallArgs.
  /// If true, `buffers[p]` holds this rank's buffers as rank p addresses them, and the ranks
  /// exchange those addresses at the entry barrier. If false, `buffers[p]` holds the buffers of
  /// rank p.
  bool exchanges_buffers = false;
  int ranks = 0;
  std::uint32_t history_hash = 0;  ///< The low 32 bits of CallRecord::history_hash.
  PoolLayout layout{};
  std::byte* local_pools = nullptr;   ///< The pools of the launch's ranks, which are adjacent.
  std::byte* const* pools = nullptr;  ///< Indexed by rank. Null for a rank without peer access.
  ErrorFlags errors{};
  std::uint64_t timeout_nanoseconds = 0;
  std::array<Buffers, max_ranks> buffers{};
};

static_assert(sizeof(KernelArgs) <= 4096);

struct ProbeArgs {
  std::byte* const* pools = nullptr;
  int rank = 0;
  int ranks = 0;
};

/// The two signals between ranks whose rounds store to each other's pools (see round_kernel.h).
enum RoundSignal : std::uint8_t { slots_free, slots_written, round_signals };

/// The state of the round kernels that persists between launches. It starts a rank's pool, and the
/// staging slots follow it. The arrays are indexed by RoundSignal, and then by local rank.
struct alignas(128) RoundCounters {
  template <class T>
  using PerSignal = std::array<std::array<T, max_ranks>, round_signals>;

  Word rounds = 0;
  /// Set once the rank has failed, or has received a message from a peer that made a different
  /// call. The headers of all the rank's later messages carry this bit, so that their receivers
  /// fail too.
  Word is_poisoned = 0;
  /// Set once a sync kernel has failed. The peers' slots may then be in use, so the later round
  /// kernels store nothing. Only sync kernels write this word.
  Word has_lost_sync = 0;
  PerSignal<std::uint32_t> sent;
  PerSignal<std::uint32_t> received;
  /// Each peer writes its element: its call signature in the high half, and its `sent` in the low.
  alignas(128) PerSignal<Word> flags;
};

/// The pool of a rank on this host.
struct RoundPeer {
  RoundCounters* counters = nullptr;  ///< Null if the pool is not mapped.
  int rank = 0;

  constexpr std::byte* staging() const { return std::bit_cast<std::byte*>(counters + 1); }
};

/// NCCL messages have no tags, so each starts with a header of this size. The header holds
/// CallArgs::signature, from which the receiver detects a sender that made a different call.
inline constexpr std::int64_t message_header_bytes = vector_bytes;

/// The arguments of the round kernel: one round of one iteration.
struct RoundArgs {
  DevicePlan plan{};      ///< `pages` points to this round's first page.
  Iteration iteration{};  ///< Each block processes one stripe of this slice.
  Buffers buffers{};
  DataType type = DataType::f32;
  Op op = Op::sum;
  bool accumulates_in_f32 = false;  ///< As in CallArgs.
  int rank = 0;
  std::uint32_t signature = 0;
  Word awaited = 0;  ///< The kernel stores this to RankStatus::awaited when it finishes.
  std::byte* staging = nullptr;
  RoundCounters* counters = nullptr;
  const RoundPeer* peers = nullptr;  ///< Indexed by local rank, which is a slot operand's `rank`.
  ErrorFlags errors{};
};

/// The arguments of the sync kernel, which sends one RoundSignal to some peers, and waits for it
/// from others.
struct RoundSyncArgs {
  using PeerSet = std::array<bool, max_ranks>;  ///< Indexed by local rank.

  RoundSignal signal = slots_free;
  PeerSet signals{};
  PeerSet waits{};
  int local_rank = 0;
  int plan_id = 0;
  std::uint32_t signature = 0;
  const RoundPeer* peers = nullptr;
  ErrorFlags errors{};
  std::uint64_t timeout_nanoseconds = 0;
};

}  // namespace tutti::cuda
