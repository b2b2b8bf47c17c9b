// The LL (low-latency) kernel, for plans with SyncMode::flags. It follows NCCL's LL protocol, and
// uses no fence and no entry barrier. All its accesses to slots and credits are relaxed.
//
// Flags. A slot is an array of LlPackets in its owner's memory. The writer stores every 4 bytes of
// data in one 8-byte word with a flag, and the owner polls the words. So data is valid as soon as
// its flag is seen. The low `sequence_bits` of the flag count the worker's iterations across
// launches. The other bits come from the hash of the rank's calls so far
// (CallRecord::history_hash), so data from a peer that made a different call is not accepted.
//
// Credits. Iterations alternate between two sets of slots, so iteration n overwrites the slots of
// iteration n - 2. After each iteration, a worker stores the iteration number, as a credit, to
// `ll_credits` in its peers' Mailboxes. Every peer gets the credit, because the next call may run a
// plan with different writers. Before iteration n, a writer polls for credit n - 2. Relaxed order
// suffices: the reader has already used every value that it loaded, and the writer's stores depend
// on its load of the credit.
//
// Wraparound. A packet that later calls do not overwrite would keep its flag until the iteration
// count wrapped around, and could then look valid. To prevent that, a worker overwrites both of its
// sets completely, twice in each cycle of the count.
#pragma once

#include <tutti/runtime/cuda/device/reducer.h>
#include <tutti/runtime/cuda/device/worker.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class LlWorker : Worker<Block> {
 public:
  TUTTI_DEVICE LlWorker(const KernelArgs& args, Block& block) : Worker<Block>(args, block) {}

  TUTTI_DEVICE void run() {
    if (!this->load_state(
            [&](int peer) { return block_.load_relaxed(own_mailbox().ll_credits[peer]); }))
      return;
    iteration_ = shared_.counters.iterations;
    if (run_iterations())
      this->save_counter(own_mailbox().counters.iterations, iteration_);
    else
      this->save_counter(own_mailbox().counters.has_failed, 1);
  }

 private:
  using Base = Worker<Block>;
  using Base::args_, Base::block_, Base::own_mailbox, Base::plan, Base::rank, Base::shared_;

  static constexpr unsigned data_bytes = LlPacket::data_bytes;
  using Data = Pack<data_bytes>;

  static constexpr std::uint32_t sequence_mask = (1U << Block::sequence_bits) - 1;

  TUTTI_DEVICE static bool has_bit(unsigned mask, int bit) { return (mask >> bit & 1) != 0; }

  TUTTI_DEVICE std::uint32_t flag() const {
    return args_.history_hash << Block::sequence_bits |
           (static_cast<std::uint32_t>(iteration_) & sequence_mask);
  }

  /// Returns the set of slots that this iteration uses in the pool of `owner`.
  TUTTI_DEVICE std::byte* slots_of(int owner) const {
    const auto set = static_cast<int>(iteration_ % 2);
    return shared_.pools[owner] + args_.layout.ll_offset +
           (2 * block_.worker() + set) * args_.layout.ll_set_bytes;
  }

  TUTTI_DEVICE bool run_iterations() {
    TUTTI_NO_UNROLL
    for (unsigned index = 0; this->iterations().contains(index); ++index) {
      const Word number = ++iteration_;
      bool is_ready = true;
      this->for_each_peer([&](int peer) {
        if (is_ready && shared_.page.roles[peer].waits_for_credit) is_ready = wait_for_credit(peer);
      });
      TUTTI_NO_UNROLL
      for (int page = 0; this->select_page(page); ++page)
        if (!run_page(this->iterations()[index], is_ready)) return false;
      if ((number & sequence_mask / 2) >= sequence_mask / 2 - 1) overwrite_stale_flags();
      this->for_each_peer([&](int peer) {
        if (this->is_connected(peer))
          block_.store_relaxed(this->mailbox_of(peer).ll_credits[rank()], number);
      });
    }
    return true;
  }

  TUTTI_DEVICE bool wait_for_credit(int peer) const {
    Word& credit = shared_.ll_credits[peer];
    if (credit + 2 >= iteration_) return true;
    return this->spin_until(
        [&] {
          credit = block_.load_relaxed(own_mailbox().ll_credits[peer]);
          return credit + 2 >= iteration_;
        },
        [&](bool&) { return WaitRecord{plan().id, WaitReason::credit, peer}; });
  }

  TUTTI_DEVICE bool run_page(const Iteration& iteration, bool is_ready) {
    resolve_addresses(
        block_, plan(), iteration, args_.type, [&](int) { return args_.buffers[rank()]; },
        [&](DeviceOperand slot, const DeviceOp&, ElementRange) {
          return slots_of(slot.rank) + slot.index * plan().slot_bytes;
        });
    if (!block_.sync_threads_and(is_ready)) return false;

    const auto chunk_bytes = static_cast<unsigned>(iteration.elements) * size_of(args_.type);
    TUTTI_NO_UNROLL
    for (int index = 0; index < shared_.page.level_count; ++index) {
      // Each work item is one packet of one operation.
      const DeviceLevel level = shared_.page.levels[index];
      const unsigned packets = (chunk_bytes * level.max_chunks + data_bytes - 1) / data_bytes;
      const unsigned items = (level.end_op - level.first_op) * packets;
      TUTTI_NO_UNROLL
      for (unsigned item = block_.thread_idx(); is_ready && item < items;
           item += block_.block_dim())
        is_ready = run_packet(level.first_op + item / packets, item % packets);
      if (!block_.sync_threads_and(is_ready)) return false;
    }
    return true;
  }

  /// Runs one operation on 8 bytes: loads or polls all sources, reduces them, and stores to all
  /// targets.
  TUTTI_DEVICE bool run_packet(unsigned op_index, unsigned packet) const {
    const DeviceOp& op = shared_.page.ops[op_index];
    const BlockSharedMem::Addresses& addresses = shared_.addresses[op_index];
    const unsigned offset = packet * data_bytes;
    const auto end = static_cast<unsigned>(shared_.ranges[op_index].count) * size_of(args_.type);
    if (offset >= end) return true;
    const unsigned bytes = std::min(end - offset, unsigned{data_bytes});
    const auto packet_of = [&](int operand) -> LlPacket& {
      return reinterpret_cast<LlPacket*>(addresses[operand])[packet];
    };

    // Issue the loads from the input and the output first, so that they are in flight during the
    // polls.
    const int sources = op.source_count;
    const unsigned slot_mask = op.slot_mask;
    const unsigned source_mask = (1U << sources) - 1;
    std::array<Data, max_sources> data{};
    TUTTI_UNROLL
    for (int source = 0; source < max_sources; ++source)
      if (has_bit(source_mask & ~slot_mask, source))
        data[source] = load_unaligned<Data>(addresses[source] + offset, bytes);

    unsigned pending = source_mask & slot_mask;
    const auto poll_all = [&] {
      std::array<LlPacket, max_sources> packets{};
      TUTTI_UNROLL
      for (int source = 0; source < max_sources; ++source)
        if (has_bit(pending, source)) packets[source] = block_.load_packet(packet_of(source));
      TUTTI_UNROLL
      for (int source = 0; source < max_sources; ++source)
        if (has_bit(pending, source) && packets[source].has_flag(flag())) {
          data[source] = std::bit_cast<Data>(packets[source].data());
          pending &= ~(1U << source);
        }
      return pending == 0;
    };
    const auto describe = [&](bool& is_mismatch) {
      int source = 0;
      while (!has_bit(pending, source)) ++source;
      const auto found =
          static_cast<std::uint32_t>(block_.load_packet(packet_of(source)).first >> 32);
      is_mismatch = found != flag() && ((found ^ flag()) & sequence_mask) == 0;
      return WaitRecord{plan().id, WaitReason::flag, 0,
                        static_cast<int>(op.operands[source].index)};
    };
    if (pending != 0 && !this->spin_until(poll_all, describe)) return false;

    const Data result = reduce_sources(data, sources, op.divisor);
    TUTTI_NO_UNROLL
    for (int operand = max_sources; operand < max_sources + op.target_count; ++operand)
      if (has_bit(slot_mask, operand))
        block_.store_packet(packet_of(operand),
                            LlPacket::make(std::bit_cast<Word>(result), flag()));
      else
        store_unaligned(addresses[operand] + offset, result, bytes);
    return true;
  }

  /// Returns the result of an operation whose sources are the first `sources` packs of `data`.
  TUTTI_DEVICE Data reduce_sources(std::array<Data, max_sources> data, int sources,
                                   int divisor) const {
    const DataType type = args_.type;
    const Op op = args_.op;
    if (!needs_f32(type, op, args_.accumulates_in_f32, sources, divisor))
      return finalize(type, op, reduce_packs(type, op, data, sources), sources, divisor);
    return reduce_in_f32<Data>(type, op, args_.accumulates_in_f32, sources, divisor, [&] {
      // Shift the array, because an index that is not a constant would put it in local memory.
      const Data first = data[0];
      TUTTI_UNROLL
      for (int i = 1; i < max_sources; ++i) data[i - 1] = data[i];
      return first;
    });
  }

  /// Overwrites this iteration's set of slots with the current flag. Each thread reads its stores
  /// back, so that all of them are performed before the credit is sent. The barrier's predicate
  /// exists only to make it wait for those loads.
  TUTTI_DEVICE void overwrite_stale_flags() const {
    auto* packets = reinterpret_cast<LlPacket*>(slots_of(rank()));
    const auto count = static_cast<int>(args_.layout.ll_set_bytes / sizeof(LlPacket));
    for (int i = block_.thread_idx(); i < count; i += block_.block_dim())
      block_.store_packet(packets[i], LlPacket::make(0, flag()));
    bool is_visible = true;
    for (int i = block_.thread_idx(); i < count; i += block_.block_dim())
      is_visible &= block_.load_packet(packets[i]).has_flag(flag());
    block_.sync_threads_and(is_visible);
  }

  Word iteration_ = 0;  // The current iteration, counted across launches from 1.
};

}  // namespace tutti::cuda
