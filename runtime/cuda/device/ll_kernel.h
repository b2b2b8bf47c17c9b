// The low-latency kernel, for plans with SyncMode::flags. It has no fence.
//
// Flags. Every 4 bytes of a slot travel in one word with a flag, so data is valid as soon as it is
// seen. The low bits of the flag count the worker's iterations, and the others come from the call's
// history, so data of a different call is never taken.
//
// Credits. The slots alternate between two sets. After each iteration a worker tells every peer,
// since any of them may write to it under the next call's plan. A relaxed store suffices: the
// worker has used every value that it loaded, and the writer's stores depend on its load of the
// credit.
//
// Wrapping. A packet that later calls leave alone would keep its flag until the count came round
// again. So twice in each cycle of the count, a worker overwrites all of both its sets.
#pragma once

#include <tutti/runtime/cuda/device/reducer.h>
#include <tutti/runtime/cuda/device/worker.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class LlWorker : Worker<Block> {
 public:
  TUTTI_DEVICE LlWorker(const KernelArgs& args, Block& block) : Worker<Block>(args, block) {}

  TUTTI_DEVICE void run() {
    if (!this->start([&](int peer) { return block_.load_relaxed(own_mailbox().ll_credits[peer]); }))
      return;
    iteration_ = shared_.counters.iterations;
    if (run_iterations())
      this->save(own_mailbox().counters.iterations, iteration_);
    else
      this->save(own_mailbox().counters.has_failed, 1);
  }

 private:
  using Base = Worker<Block>;
  using Base::args_, Base::block_, Base::own_mailbox, Base::plan, Base::rank, Base::shared_;

  static constexpr unsigned data_bytes = LlPacket::data_bytes;
  using Data = Pack<data_bytes>;

  static constexpr std::uint32_t sequence_mask = (1U << Block::sequence_bits) - 1;

  TUTTI_DEVICE static bool has_bit(unsigned mask, int bit) { return (mask >> bit & 1) != 0; }

  TUTTI_DEVICE std::uint32_t flag() const {
    return args_.history << Block::sequence_bits |
           (static_cast<std::uint32_t>(iteration_) & sequence_mask);
  }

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
      for (int page = 0; this->turn_to_page(page); ++page)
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
      // The threads share the pairs of an operation and a packet.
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

  TUTTI_DEVICE bool run_packet(unsigned op_index, unsigned packet) const {
    const DeviceOp& op = shared_.page.ops[op_index];
    const BlockSharedMem::Addresses& at = shared_.addresses[op_index];
    const unsigned offset = packet * data_bytes;
    const auto end = static_cast<unsigned>(shared_.ranges[op_index].count) * size_of(args_.type);
    if (offset >= end) return true;
    const unsigned bytes = std::min(end - offset, unsigned{data_bytes});
    const auto packet_of = [&](int operand) -> LlPacket& {
      return reinterpret_cast<LlPacket*>(at[operand])[packet];
    };

    // The plain loads go first, and are in flight during the polls.
    const int sources = op.source_count;
    const unsigned slots = op.slot_mask;
    const unsigned all = (1U << sources) - 1;
    std::array<Data, max_sources> data{};
    TUTTI_UNROLL
    for (int source = 0; source < max_sources; ++source)
      if (has_bit(all & ~slots, source))
        data[source] = load_unaligned<Data>(at[source] + offset, bytes);

    unsigned missing = all & slots;
    const auto poll_all = [&] {
      std::array<LlPacket, max_sources> packets{};
      TUTTI_UNROLL
      for (int source = 0; source < max_sources; ++source)
        if (has_bit(missing, source)) packets[source] = block_.load_packet(packet_of(source));
      TUTTI_UNROLL
      for (int source = 0; source < max_sources; ++source)
        if (has_bit(missing, source) && packets[source].has_flag(flag())) {
          data[source] = std::bit_cast<Data>(packets[source].data());
          missing &= ~(1U << source);
        }
      return missing == 0;
    };
    const auto describe = [&](bool& is_mismatch) {
      int source = 0;
      while (!has_bit(missing, source)) ++source;
      const auto found =
          static_cast<std::uint32_t>(block_.load_packet(packet_of(source)).first >> 32);
      is_mismatch = found != flag() && ((found ^ flag()) & sequence_mask) == 0;
      return WaitRecord{plan().id, WaitReason::flag, 0,
                        static_cast<int>(op.operands[source].index)};
    };
    if (missing != 0 && !this->spin_until(poll_all, describe)) return false;

    const Data result =
        finalize(args_.type, args_.op, reduce_packs(args_.type, args_.op, data, sources), sources,
                 op.divisor);
    TUTTI_NO_UNROLL
    for (int operand = max_sources; operand < max_sources + op.target_count; ++operand)
      if (has_bit(slots, operand))
        block_.store_packet(packet_of(operand),
                            LlPacket::make(std::bit_cast<Word>(result), flag()));
      else
        store_unaligned(at[operand] + offset, result, bytes);
    return true;
  }

  /// Each thread reads its stores back, so that they have all been performed before the credit is.
  /// The vote only makes the barrier wait for those loads.
  TUTTI_DEVICE void overwrite_stale_flags() const {
    auto* packets = reinterpret_cast<LlPacket*>(slots_of(rank()));
    const auto count = static_cast<int>(args_.layout.ll_set_bytes / sizeof(LlPacket));
    for (int i = block_.thread_idx(); i < count; i += block_.block_dim())
      block_.store_packet(packets[i], LlPacket::make(0, flag()));
    bool has_landed = true;
    for (int i = block_.thread_idx(); i < count; i += block_.block_dim())
      has_landed &= block_.load_packet(packets[i]).has_flag(flag());
    block_.sync_threads_and(has_landed);
  }

  Word iteration_ = 0;  // The number of the one under way, counted over all launches.
};

}  // namespace tutti::cuda
