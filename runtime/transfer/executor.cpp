#include <tutti/runtime/p2p/p2p_engine.h>
#include <tutti/runtime/transfer/executor.h>
#include <tutti/runtime/transfer/traffic.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

/// Slices are multiples of this, which is a cache line and a multiple of every element size.
constexpr std::int64_t slice_alignment = 64;

/// A round's bytes are divided into this many parts. One is shared equally among all possible
/// peers, so that a short stream needs few messages. The others are shared in proportion.
constexpr std::int64_t round_parts = 8;

constexpr std::int64_t align_down(std::int64_t bytes) {
  return bytes / slice_alignment * slice_alignment;
}

std::int64_t busiest_bytes(const TransferTables& tables, HopList hops) {
  std::int64_t bytes = 0;
  for (const TransferTraffic& rank : count_hop_traffic(tables, {hops}))
    bytes = std::max({bytes, rank.sent_bytes, rank.received_bytes});
  return bytes;
}

/// Compares the lengths of a rank's streams with its traffic, which is counted separately.
void require_same_traffic(const TransferPhases& phases, const TransferTraffic& expected) {
  TransferTraffic found{.received_inter_node_bytes = expected.received_inter_node_bytes};
  for (const TransferPhase& phase : phases) {
    for (const TransferStream& stream : phase.sends) found.sent_bytes += stream.bytes;
    for (const TransferStream& stream : phase.receives) found.received_bytes += stream.bytes;
    found.local_bytes += phase.local.bytes;
  }
  if (found != expected) throw InternalError("a rank's streams differ from its traffic");
}

}  // namespace

std::int64_t TransferExecutor::SlicedStream::bytes_in(std::int64_t round) const {
  return round < 0 ? 0 : std::clamp<std::int64_t>(bytes - round * slice_bytes, 0, slice_bytes);
}

TransferExecutor::TransferExecutor(const TransferSchedule& schedule, int rank,
                                   BackendContext& context, std::int64_t max_staging_bytes,
                                   const TransferBuffers& buffers)
    : schedule_(schedule),
      streams_(extract_streams(schedule.tables(), rank)),
      depth_(uses_gpus(context.backend()) ? 2 : 1) {
  const TransferTables& tables = schedule.tables();
  require_same_traffic(streams_, schedule.traffic()[rank]);
  const std::int64_t slots = std::int64_t{2} * depth_;  // For each direction and round in flight.
  const std::int64_t min_bytes = slots * round_parts * slice_alignment * length(tables.spec.nodes);
  if (max_staging_bytes < min_bytes)
    throw UsageError(fmt::format("a transfer on {} ranks needs {} bytes of staging, not {}",
                                 length(tables.spec.nodes), min_bytes, max_staging_bytes),
                     "raise TransferOptions::staging_bytes");
  const std::array<std::int64_t, 3> busiest{busiest_bytes(tables, &TransferRoute::sends),
                                            busiest_bytes(tables, &TransferRoute::forwards), 0};
  for (int phase = 0; phase < length(streams_); ++phase)
    phases_.push_back(
        slice_phase(streams_[phase], busiest[phase], max_staging_bytes / slots, buffers));
  if (staging_bytes_ > 0) staging_ = context.allocate(staging_bytes_);
  batch_.reserve(max_strided_copies);
}

TransferExecutor::SlicedPhase TransferExecutor::slice_phase(const TransferPhase& phase,
                                                            std::int64_t busiest_bytes,
                                                            std::int64_t round_bytes,
                                                            const TransferBuffers& buffers) {
  const TransferTables& tables = schedule_.tables();
  const std::int64_t part_bytes = round_bytes / round_parts;
  const std::int64_t extra_bytes = align_down(part_bytes / length(tables.spec.nodes));
  const std::int64_t fractions = busiest_bytes / ((round_parts - 1) * part_bytes) + 1;

  SlicedPhase sliced;
  std::int64_t offset = 0;
  const auto slice = [&](const TransferStream& stream, bool is_staged) {
    const std::int64_t slice_bytes = std::min(align_down(stream.bytes / fractions) + extra_bytes,
                                              align_down(stream.bytes) + slice_alignment);
    sliced.rounds = std::max(sliced.rounds, (stream.bytes + slice_bytes - 1) / slice_bytes);
    const SlicedStream result{
        {tables, stream, buffers}, stream.peer, stream.bytes, slice_bytes, offset};
    if (is_staged) offset += depth_ * slice_bytes;
    return result;
  };
  for (const TransferStream& stream : phase.sends) sliced.sends.push_back(slice(stream, true));
  for (const TransferStream& stream : phase.receives)
    sliced.receives.push_back(slice(stream, true));
  sliced.local.push_back(slice(phase.local, false));
  staging_bytes_ = std::max(staging_bytes_, offset);
  return sliced;
}

std::byte* TransferExecutor::slice_address(const SlicedStream& stream, std::int64_t round) const {
  return staging_.get() + stream.staging_offset + round % depth_ * stream.slice_bytes;
}

void TransferExecutor::run(BackendContext& context, std::uint64_t signature) {
  // The host drives the messages, so the GPU must first finish the earlier calls.
  context.synchronize();
  context.drain();
  for (SlicedPhase& phase : phases_) run_phase(phase, context, signature);
}

void TransferExecutor::run_phase(SlicedPhase& phase, BackendContext& context,
                                 std::uint64_t signature) {
  if (phase.rounds == 0) return;
  for (std::vector<SlicedStream>* streams : {&phase.sends, &phase.receives, &phase.local})
    for (SlicedStream& stream : *streams) {
      stream.cursor.rewind();
      stream.next_round = 0;
    }
  for (std::int64_t round = 0; round < phase.rounds + depth_; ++round) {
    for (SlicedStream& stream : phase.receives)
      if (round >= depth_)
        copy_slice(stream, round - depth_, slice_address(stream, round), context);
    for (SlicedStream& stream : phase.local) copy_slice(stream, round, nullptr, context);
    for (SlicedStream& stream : phase.sends)
      copy_slice(stream, round, slice_address(stream, round), context);
    flush_batch(context);
    exchange(phase, round - depth_ + 1, context, signature);
    context.synchronize();
  }
}

void TransferExecutor::exchange(SlicedPhase& phase, std::int64_t round, BackendContext& context,
                                std::uint64_t signature) {
  // The host unpacks a message straight from the sender's staging buffer, if it can access that.
  const auto unpack = [&](const Transfer& receive, const std::byte* message) {
    copy_slice(*std::ranges::find(phase.receives, receive.peer, &SlicedStream::peer), round,
               const_cast<std::byte*>(message), context);
    flush_batch(context);
  };
  const Transfer::Reader reader = std::ref(unpack);
  messages_.clear();
  for (const bool is_send : {true, false})
    for (const SlicedStream& stream : is_send ? phase.sends : phase.receives)
      if (const std::int64_t bytes = stream.bytes_in(round); bytes > 0)
        messages_.push_back({.peer = stream.peer,
                             .is_send = is_send,
                             .data = slice_address(stream, round),
                             .header = {.signature = signature, .count = bytes},
                             .reader = uses_gpus(context.backend()) ? nullptr : &reader});
  context.engine(collective_traffic).run(messages_);
}

void TransferExecutor::copy_slice(SlicedStream& stream, std::int64_t round, std::byte* message,
                                  BackendContext& context) {
  if (round < stream.next_round) return;
  stream.next_round = round + 1;
  stream.cursor.advance(stream.bytes_in(round), message, [&](const StridedCopy& copy) {
    if (length(batch_) == max_strided_copies) flush_batch(context);
    batch_.push_back(copy);
  });
}

void TransferExecutor::flush_batch(BackendContext& context) {
  if (!batch_.empty()) context.copy_strided(batch_);
  batch_.clear();
}

}  // namespace tutti
