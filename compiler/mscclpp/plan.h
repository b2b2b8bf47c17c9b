// An MSCCL++ execution plan as plain data, one to one with its JSON. docs/mscclpp.md says what a
// plan means. No index is known to be valid until the plan has been verified.
//
// The format and the limits are those of MSCCL++ 0.9.0.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/options.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti::mscclpp {

// The executor's limits, all inclusive.
inline constexpr int max_block_ops = 64;       ///< A pipeline counts as 1, plus its operations.
inline constexpr int max_block_channels = 16;  ///< Of each channel type.
inline constexpr int max_block_buffers = 16;   ///< Remote buffers, of each channel type.
inline constexpr int max_op_channels = 8;
inline constexpr int max_op_ranges = 10;  ///< Sources, and likewise destinations.
inline constexpr int max_op_semaphores = 16;
inline constexpr int max_rank_ports = 1024;  ///< A port's request has 10 bits for its channel.
/// A request has 9 bits for a buffer, and the rank's own three buffers count.
inline constexpr int max_rank_port_buffers = 509;
inline constexpr std::int64_t reused_scratch_bytes = 64 << 20;
inline constexpr int max_barriers = 16;
inline constexpr int max_threads = 1024;
inline constexpr int max_pipeline_rounds = 65'535;
inline constexpr std::int64_t max_buffer_bytes = (std::int64_t{1} << 32) - 1;  // 32-bit offsets
inline constexpr std::int64_t max_min_message_size = INT32_MAX;  // The loader reads it as an int.

enum class ChannelType : std::uint8_t {
  memory,    ///< Loads and stores on a peer's memory.
  port,      ///< Requests that a host thread runs in order. Only this type crosses a network.
  nvswitch,  ///< NVLS: one address for a buffer on every rank of a group.
  none,
};

inline constexpr std::array<std::string_view, 4> channel_type_names{"memory", "port", "switch",
                                                                    "none"};

constexpr std::string_view name(ChannelType type) {
  return channel_type_names[static_cast<int>(type)];
}

/// Holds one T for each channel type except `none`.
template <class T>
struct PerChannelType {
  std::array<T, 3> values{};

  T& operator[](ChannelType type) { return values[static_cast<int>(type)]; }
  const T& operator[](ChannelType type) const { return values[static_cast<int>(type)]; }
};

inline constexpr std::array channel_types{ChannelType::memory, ChannelType::port,
                                          ChannelType::nvswitch};

/// The operations, by their names in the file.
enum class OpType : std::uint8_t {
  // clang-format off
  nop, barrier, signal, wait, rlxsignal, rlxwait, flush, sem_release, sem_acquire, pipeline,
  copy, put, get, pws, pwsf, re, res, rre, rres, glres, gstore,
  cpkt, upkt, ppkt, rppkt, repkt, respkt, recpkt, recspkt, gstorepkt,
  // clang-format on
};

inline constexpr std::array<std::string_view, 30> op_type_names{
    "nop",         "barrier",  "signal", "wait",   "rlxsignal", "rlxwait",  "flush", "sem_release",
    "sem_acquire", "pipeline", "copy",   "put",    "get",       "pws",      "pwsf",  "re",
    "res",         "rre",      "rres",   "glres",  "gstore",    "cpkt",     "upkt",  "ppkt",
    "rppkt",       "repkt",    "respkt", "recpkt", "recspkt",   "gstorepkt"};

constexpr std::string_view name(OpType type) { return op_type_names[static_cast<int>(type)]; }
constexpr bool moves_data(OpType type) { return type >= OpType::copy; }
constexpr bool uses_packets(OpType type) { return type >= OpType::cpkt; }

/// The values of `type` and `buffer_type`, indexed by BufferKind.
inline constexpr std::array<std::string_view, 3> buffer_type_names{"i", "o", "s"};

/// An entry of `src_buff` or `dst_buff`: `size` chunks, from chunk `index`.
struct Range {
  enum class Kind : std::uint8_t {
    local,     ///< `type`: one of the rank's own buffers.
    remote,    ///< `buffer_id`: indexes the block's `remote_buffer_ids`.
    nvswitch,  ///< `switch_channel_id`: indexes the block's switch channels.
  };

  Kind kind = Kind::local;
  BufferKind buffer = BufferKind::input;  ///< For a local range.
  int id = 0;                             ///< For the other kinds.
  int index = 0;
  int size = 1;
};

/// `tbg_info`: the operation cuts each of its ranges into `size` shares, and takes share `id`.
struct BlockGroup {
  int id = 0;
  int size = 1;
};

struct Operation {
  OpType type = OpType::nop;
  ChannelType channel_type = ChannelType::none;
  std::vector<int> channel_ids{};  ///< These index the block's channels of `channel_type`.
  std::vector<Range> sources{};
  std::vector<Range> destinations{};
  BlockGroup group{};
  std::vector<int> semaphore_ids{};  ///< These index the rank's semaphores.
  int barrier_id = 0;
  int barrier_blocks = 1;  ///< `num_threadblocks`.
  /// A pipeline runs the `pipeline_ops` operations that follow it in the block, in rounds of
  /// `unit_size` bytes, until it has covered `pipeline_chunks` chunks.
  int unit_size = 0;
  int pipeline_chunks = 0;
  int pipeline_ops = 0;
  int line = 0;  ///< In the file, or 0. Likewise in the structs below.
};

struct Block {
  PerChannelType<std::vector<int>> channel_ids{};        ///< These index the rank's channels.
  PerChannelType<std::vector<int>> remote_buffer_ids{};  ///< These index the rank's list.
  std::vector<Operation> ops{};
  int line = 0;
};

struct RemoteBuffer {
  int rank = 0;
  BufferKind buffer = BufferKind::input;
  std::vector<ChannelType> access_types{};
};

struct SwitchChannel {
  BufferKind buffer = BufferKind::input;
  std::vector<int> ranks{};
};

/// An entry of `gpus`. Its `id` is its position, as is that of a block.
struct Rank {
  std::array<int, 3> chunks{};  ///< The buffers' sizes, indexed by BufferKind.
  /// The peer of each memory channel and of each port channel. The k-th channel of a type from A to
  /// B and the k-th from B to A are the two ends of one.
  PerChannelType<std::vector<int>> peers{};
  std::vector<SwitchChannel> switch_channels{};
  std::vector<RemoteBuffer> remote_buffers{};
  std::vector<int> semaphores{};  ///< Their initial values.
  std::vector<Block> blocks{};
  int line = 0;

  int declared(BufferKind buffer) const { return chunks[static_cast<int>(buffer)]; }
};

struct Plan {
  std::string name{};
  std::string collective{};
  std::optional<int> root{};             ///< An addition of tutti, which MSCCL++ ignores.
  Protocol protocol = Protocol::simple;  ///< The loader takes any name but "LL" for Simple.
  bool in_place = false;
  bool reuse_resources = false;
  bool double_scratch = false;
  int alignment = 16;
  int threads = max_threads;
  /// The range of a call's input bytes or, in an allgather, its output bytes.
  std::int64_t min_message_size = 0;
  std::int64_t max_message_size = INT64_MAX;
  std::vector<Rank> ranks{};
  /// Set if MSCCL++ cannot parse the file, to a noun phrase such as "a comment".
  std::optional<std::string> syntax_issue{};
  std::string file{};  ///< The path that it was read from, for diagnostics.
};

}  // namespace tutti::mscclpp
