// What the host and the kernels share. Every pointer is one that the launch's GPU can follow.
#pragma once

#include <tutti/runtime/common/box_cursor.h>
#include <tutti/runtime/common/call_args.h>
#include <tutti/runtime/common/iteration.h>
#include <tutti/runtime/common/wait_reason.h>
#include <tutti/runtime/cuda/device/plan_page.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace tutti::cuda {

using Word = std::uint64_t;

inline constexpr int max_threads = 512;
inline constexpr int min_threads = 32;
/// Of a thread, so that a multiprocessor holds a block of `max_threads`.
inline constexpr int max_registers = 128;

/// The first two take KernelArgs, and the others ProbeArgs and RoundArgs.
enum class Kernel : std::uint8_t { simple, low_latency, probe, round };

/// The kernel as nvcc built it.
const void* kernel_address(Kernel kernel);

/// A wait that a kernel gave up, in one word that is never 0.
struct WaitRecord {
  static constexpr int plan_bits = 20;

  int plan_id = 0;
  WaitReason reason = WaitReason::entry;
  int peer = 0;  ///< It has 14 bits, and `position` has 27.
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

/// What a rank's kernels tell the host. It is in mapped host memory, and all accesses are relaxed.
struct RankErrors {
  Word blocked = 0;   ///< The WaitRecord of a wait that timed out or was aborted.
  Word mismatch = 0;  ///< The WaitRecord of a wait that found data of another call.
  Word awaited = 0;   ///< Between rounds, a WaitRecord for the group that NCCL is moving.
  Word rounds = 0;    ///< Counts the rounds, so that the host can tell one group from the next.
};

struct ErrorFlags {
  Word* abort = nullptr;  ///< Once the host or a kernel has set it, every wait gives up.
  RankErrors* ranks = nullptr;
};

/// One plan, and how this call is divided among workers and iterations.
struct DevicePlan {
  /// Page p of the launch's rank r starts `(p * ranks in the launch + r) * page_bytes` from here.
  const std::byte* pages = nullptr;
  int page_bytes = 0;
  int id = 0;
  int levels = 0;
  ChunkGeometry geometry{};
  BoxTables boxes{};
  std::int64_t share_elements = 0;  ///< Worker k has the elements from k times this of each chunk.
  std::int64_t slice_elements = 0;
  std::int64_t slot_bytes = 0;  ///< The room for one chunk slice in a set of slots.
  std::int64_t set_bytes = 0;

  /// The last worker also takes the remainder.
  constexpr Iterations iterations(int worker, int workers) const {
    const std::int64_t begin = worker * share_elements;
    return {begin, std::min(begin + share_elements, geometry.chunk_elements), slice_elements,
            geometry.remainder > 0 && worker == workers - 1};
  }
};

/// The unit of the LL protocol. Each word has 4 bytes of data, and above them a 4-byte flag.
struct alignas(16) LlPacket {
  Word first = 0;
  Word second = 0;

  static constexpr int data_bytes = 8;

  static constexpr LlPacket make(Word data, std::uint32_t flag) {
    return {Word{flag} << 32 | (data & 0xffffffff), Word{flag} << 32 | data >> 32};
  }
  constexpr Word data() const { return (first & 0xffffffff) | second << 32; }
  /// The two words may arrive apart, so both flags count.
  constexpr bool has_flag(std::uint32_t flag) const {
    return first >> 32 == flag && second >> 32 == flag;
  }
};

/// Counters that persist in device memory. They cannot be kernel arguments, because a CUDA graph
/// replays the values that it captured. Only their own worker touches them.
struct alignas(32) WorkerCounters {
  Word calls = 0;       ///< Of the Simple kernel.
  Word progress = 0;    ///< Where the Simple kernel's next call starts counting.
  Word iterations = 0;  ///< Of the LL kernel.
  Word has_failed = 0;  ///< Once it is set, the counters are out of step, and every kernel exits.
};

/// One for each rank and worker, in that rank's memory. Entry p of each array is written by the
/// same worker of rank p. All of it starts as zeros.
struct alignas(128) Mailbox {
  /// A call's signature and kind of memory, and then the addresses of its input and its output.
  using Entry = std::array<LlPacket, 3>;

  WorkerCounters counters;
  Word is_aborted;  ///< Any peer sets it when it gives up.
  alignas(128) std::array<Word, max_ranks> progress;
  std::array<Word, max_ranks> has_stopped;
  std::array<Word, max_ranks> ll_credits;
  std::array<Word, max_ranks> probes;
  std::array<std::array<Entry, max_ranks>, 2> entries;
};

/// Each rank's pool has a Mailbox for each worker, two sets of LL slots for each worker, and then
/// the staging of the Simple kernel. LL slots never hold anything but packets.
struct PoolLayout {
  std::int64_t ll_offset = 0;
  std::int64_t ll_set_bytes = 0;
  std::int64_t staging_offset = 0;
  std::int64_t bytes = 0;
};

/// How peers can access a rank's buffers. A call runs the plan for the lowest kind of any rank.
enum class MemoryKind : std::uint8_t {
  ordinary,
  unmapped,  ///< It is allocated or registered, but some peer has yet to map it.
  mapped,
};

/// The grid has a block for each worker in x, and for each of the launch's ranks in y.
struct KernelArgs {
  std::array<DevicePlan, 3> plans{};  ///< By MemoryKind.
  MemoryKind memory = MemoryKind::ordinary;
  DataType type = DataType::f32;
  Op op = Op::sum;
  bool is_idle = false;  ///< As in CallArgs.
  /// If set, `buffers[p]` has this rank's buffers as rank p addresses them, and the ranks exchange
  /// those at the entry barrier. Otherwise `buffers[p]` has the buffers of rank p.
  bool exchanges_buffers = false;
  int ranks = 0;
  std::uint32_t history = 0;
  PoolLayout layout{};
  std::byte* local_pools = nullptr;   ///< Those of the launch's ranks, one after the other.
  std::byte* const* pools = nullptr;  ///< By rank. Null where there is no peer access.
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

/// What the round kernel keeps between launches.
struct alignas(128) RoundCounters {
  Word rounds = 0;
  Word is_poisoned =
      0;  ///< It has received a message of another call, and marks all that it sends.
};

/// NCCL has no tags, so this many bytes before the data of each message hold the call's signature.
inline constexpr std::int64_t message_header_bytes = vector_bytes;

/// One round of one iteration, between two groups of NCCL's sends and receives.
struct RoundArgs {
  DevicePlan plan{};  ///< Its pages start at this round's, and the blocks share `iteration`.
  Iteration iteration{};
  Buffers buffers{};
  DataType type = DataType::f32;
  Op op = Op::sum;
  int rank = 0;
  std::uint32_t signature = 0;
  Word awaited = 0;  ///< For RankErrors.
  std::byte* staging = nullptr;
  RoundCounters* counters = nullptr;
  ErrorFlags errors{};
};

}  // namespace tutti::cuda
