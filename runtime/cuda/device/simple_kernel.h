// The Simple kernel, which is built for bandwidth and runs plans with SyncMode::signals.
//
// Entry barrier. Each worker stores a BarrierEntry to the Mailbox of every connected peer, and
// polls its own Mailbox for theirs with acquire loads. An entry consists of LlPackets whose flag is
// the call number, so the store needs no fence. Calls alternate between two sets of entries. That
// suffices, because a worker cannot start call n + 2 until every peer has read its entry of call n.
// A peer that has entered has finished its previous kernel, so its buffers are ready and its
// staging slots are free. Between processes, the entry also carries the buffers' addresses and
// MemoryKind, from which all ranks choose the same plan.
//
// Signals. A worker has one `progress` word in each peer's Mailbox, which only grows. The worker
// stores it with release order after a block barrier, and the peer polls it with acquire loads. Let
// `base` be the value at the start of an iteration. The value `base + 1 + level` signals that the
// worker has finished that level, and `base + levels + 1` that it has finished the iteration. The
// latter is the next iteration's `base`.
//
// Credits and exit waits. Iterations alternate between two sets of slots, so iteration n + 2
// overwrites the slots of iteration n. Before a writer starts iteration n + 2, it therefore waits
// for a credit from each reader: the `progress` value that ends iteration n. A worker exits only
// once its peers' `progress` shows that they have finished accessing its buffers.
//
// Failure. Processes do not share an abort word, so a peer could keep accessing the buffers of a
// rank that has failed. If the processes have exchanged buffer addresses, a failing worker
// therefore withdraws its barrier entries, so that a late peer cannot enter the call. It also sets
// `is_aborted` and `has_stopped` in its peers' Mailboxes. It exits only once the peers that have
// entered the call have stopped too, or after a grace period.
#pragma once

#include <tutti/runtime/cuda/device/reduce_copy.h>
#include <tutti/runtime/cuda/device/worker.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class SimpleWorker : Worker<Block> {
 public:
  TUTTI_DEVICE SimpleWorker(const KernelArgs& args, Block& block) : Worker<Block>(args, block) {}

  TUTTI_DEVICE void run() {
    if (!this->load_state([](int) { return Word{0}; })) return;
    const Word call = shared_.counters.calls + 1;
    this->save_counter(own_mailbox().counters.calls, call);
    if (entry_barrier(static_cast<std::uint32_t>(call)) && run_iterations()) return;
    this->save_counter(own_mailbox().counters.has_failed, 1);
    if (args_.exchanges_buffers)
      abort_peers(static_cast<std::uint32_t>(shared_.counters.calls + 1));
  }

 private:
  using Base = Worker<Block>;
  using Base::args_, Base::block_, Base::own_mailbox, Base::plan, Base::rank, Base::shared_;

  static constexpr Word idle_type = 0xff;
  /// How long a failing worker waits for its peers to stop. A running peer stops at its next wait,
  /// but one that was killed or has finished the call never answers.
  static constexpr std::uint64_t grace_nanoseconds = 1'000'000'000;
  /// How long a failing worker waits for a peer whose barrier entry has not arrived. That peer may
  /// have passed the barrier just before this worker withdrew, with its own entry still in flight.
  /// A store takes far less time than this to arrive.
  static constexpr std::uint64_t in_flight_nanoseconds = 1'000'000;

  /// Runs the entry barrier, and then switches to the plan of the lowest MemoryKind that any rank
  /// has.
  TUTTI_DEVICE bool entry_barrier(std::uint32_t call) {
    this->for_each_peer([&](int peer) {
      shared_.buffers[peer] = args_.buffers[peer];
      shared_.memory_kinds[peer] = args_.memory;
      if (this->is_connected(peer)) send_entry(peer, call);
    });
    bool is_ready = true;
    this->for_each_peer([&](int peer) {
      if (is_ready && this->is_connected(peer)) is_ready = receive_entry(peer, call);
    });
    if (!block_.sync_threads_and(is_ready)) return false;
    if (!args_.exchanges_buffers) return true;

    MemoryKind common = args_.memory;
    for (int peer = 0; peer < args_.ranks; ++peer)
      common = std::min(common, shared_.memory_kinds[peer]);
    if (common == args_.memory) return true;
    this->memory_ = common;
    this->replace_page(0);
    return true;
  }

  TUTTI_DEVICE Mailbox::BarrierEntry& entry_at(int peer, std::uint32_t call) const {
    return this->mailbox_of(peer).entries[call % 2][rank()];
  }

  TUTTI_DEVICE Word own_type() const {
    return args_.is_idle ? idle_type : static_cast<Word>(args_.type);
  }

  TUTTI_DEVICE void send_entry(int peer, std::uint32_t call) const {
    Mailbox::BarrierEntry& entry = entry_at(peer, call);
    if (args_.exchanges_buffers) {
      const Buffers& buffers = args_.buffers[peer];
      block_.store_packet(entry[1], LlPacket::make(std::bit_cast<Word>(buffers.input), call));
      block_.store_packet(entry[2], LlPacket::make(std::bit_cast<Word>(buffers.output), call));
    }
    const Word header =
        args_.history_hash | own_type() << 32 | static_cast<Word>(args_.memory) << 40;
    block_.store_entry(entry[0], LlPacket::make(header, call));
  }

  TUTTI_DEVICE bool receive_entry(int peer, std::uint32_t call) const {
    Mailbox::BarrierEntry& entry = own_mailbox().entries[call % 2][peer];
    const WaitRecord wait{plan().id, WaitReason::entry, peer};
    LlPacket header;
    LlPacket input = LlPacket::make(0, call);
    LlPacket output = input;
    const auto has_arrived = [&] {
      if (args_.exchanges_buffers) {
        input = block_.load_packet(entry[1]);
        output = block_.load_packet(entry[2]);
      }
      header = block_.load_entry(entry[0]);
      return header.has_flag(call) && input.has_flag(call) && output.has_flag(call);
    };
    if (!this->spin_until(has_arrived, [&](bool&) { return wait; })) return false;

    const Word type = header.data() >> 32 & 0xff;
    if (static_cast<std::uint32_t>(header.data()) != args_.history_hash ||
        (type != own_type() && type != idle_type && !args_.is_idle))
      return this->fail_wait(wait, /*is_mismatch=*/true);
    if (args_.exchanges_buffers) {
      shared_.memory_kinds[peer] = static_cast<MemoryKind>(header.data() >> 40);
      shared_.buffers[peer] = {std::bit_cast<std::byte*>(input.data()),
                               std::bit_cast<std::byte*>(output.data())};
    }
    return true;
  }

  /// Returns the `progress` value at which this launch's iteration `iteration` starts.
  TUTTI_DEVICE Word base_of(unsigned iteration) const {
    return shared_.counters.progress + iteration * static_cast<Word>(plan().levels + 1);
  }

  TUTTI_DEVICE bool run_iterations() {
    unsigned number = 0;
    TUTTI_NO_UNROLL
    for (; this->iterations().contains(number); ++number) {
      bool is_ready = true;
      if (number >= 2)
        this->for_each_peer([&](int peer) {
          if (is_ready && shared_.page.roles[peer].waits_for_credit)
            is_ready = wait_for({plan().id, WaitReason::credit, peer}, base_of(number - 1));
        });
      TUTTI_NO_UNROLL
      for (int page = 0; this->select_page(page); ++page)
        if (!run_page(number, is_ready)) return false;
      if (this->iterations().contains(number + 2))
        this->for_each_peer([&](int peer) {
          if (shared_.page.roles[peer].sends_credit) signal(peer, base_of(number + 1));
        });
    }
    this->save_counter(own_mailbox().counters.progress, base_of(number));

    bool may_exit = true;
    this->for_each_peer([&](int peer) {
      if (const Word levels = shared_.page.roles[peer].exit_levels;
          may_exit && levels > 0 && number > 0)
        may_exit = wait_for({plan().id, WaitReason::exit, peer}, base_of(number - 1) + levels);
    });
    return are_all_ready(may_exit);
  }

  TUTTI_DEVICE void abort_peers(std::uint32_t call) const {
    this->for_each_peer([&](int peer) {
      if (!this->is_connected(peer)) return;
      block_.store_packet(entry_at(peer, call)[0], LlPacket::make(0, call - 2));
      block_.store_relaxed(this->mailbox_of(peer).is_aborted, 1);
      publish(this->mailbox_of(peer).has_stopped[rank()], 1);
    });
    const std::uint64_t start = block_.nanoseconds();
    this->for_each_peer([&](int peer) {
      for (; this->is_connected(peer); block_.relax()) {
        const std::uint64_t waited = block_.nanoseconds() - start;
        const bool has_entered =
            block_.load_packet(own_mailbox().entries[call % 2][peer][0]).has_flag(call);
        const bool has_stopped = block_.load_relaxed(own_mailbox().has_stopped[peer]) != 0;
        if (has_stopped || waited > grace_nanoseconds ||
            (!has_entered && waited > in_flight_nanoseconds))
          return;
      }
    });
  }

  TUTTI_DEVICE bool are_all_ready(bool is_ready) const { return block_.sync_threads_and(is_ready); }

  TUTTI_DEVICE bool run_page(unsigned number, bool is_ready) {
    const std::int64_t set_offset =
        args_.layout.staging_offset + (2 * block_.worker() + number % 2) * plan().set_bytes;
    resolve_addresses(
        block_, plan(), this->iterations()[number], args_.type,
        [&](int owner) { return shared_.buffers[owner]; },
        [&](DeviceOperand slot, const DeviceOp&, ElementRange range) {
          // Offset the slot so that it has the same misalignment, modulo 16, as its data has in an
          // aligned buffer. Vector accesses then line up in both.
          const std::int64_t misalignment =
              plan().geometry.has_boxes ? 0
                                        : range.first * size_of(args_.type) & (vector_bytes - 1);
          return shared_.pools[slot.rank] + set_offset + slot.index * plan().slot_bytes +
                 misalignment;
        });

    const PlanPage& page = shared_.page;
    const ReduceCopy<Block, true> reduce_copy(block_, args_.type, args_.op,
                                              args_.accumulates_in_f32);
    TUTTI_NO_UNROLL
    for (int index = 0; index < page.level_count; ++index) {
      const DeviceLevel& level = page.levels[index];
      TUTTI_NO_UNROLL
      for (int i = level.first_wait + block_.thread_idx(); is_ready && i < level.first_signal;
           i += block_.block_dim())
        is_ready = wait_for({plan().id, WaitReason::signal, page.syncs[i].peer, level.index},
                            base_of(number) + 1 + page.syncs[i].value);
      if (!are_all_ready(is_ready)) return false;
      reduce_copy.run_level(level, plan().boxes);
      block_.sync_threads();
      // One thread stores all signals to a given peer, so that the values arrive in order.
      this->for_each_peer([&](int peer) {
        bool is_signaled = false;
        for (int i = level.first_signal; i < level.end_signal; ++i)
          is_signaled |= page.syncs[i].peer == peer;
        if (is_signaled) signal(peer, base_of(number) + 1 + level.index);
      });
    }
    return true;
  }

  TUTTI_DEVICE void publish(Word& word, Word value) const { block_.store_release(word, value); }

  TUTTI_DEVICE void signal(int peer, Word value) const {
    publish(this->mailbox_of(peer).progress[rank()], value);
  }

  TUTTI_DEVICE bool wait_for(const WaitRecord& wait, Word value) const {
    return this->spin_until(
        [&] { return block_.load_acquire(own_mailbox().progress[wait.peer]) >= value; },
        [&](bool&) { return wait; });
  }
};

}  // namespace tutti::cuda
