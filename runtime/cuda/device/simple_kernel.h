// The bandwidth kernel, for plans with SyncMode::signals.
//
// The entry barrier. Each worker sends an Entry to every peer that it can reach, and waits for
// theirs. An Entry is made of LL packets whose flag counts the calls, so it needs no fence. The two
// sets of entries alternate, and a worker cannot reach the call after next before every peer has
// read this one. A peer that has entered has finished its previous kernel, so its staging is free.
//
// Signals and credits. A worker has one progress word in each peer's mailbox, which only grows. In
// an iteration it goes from `base` through `base + 1 + level` to `base + levels + 1`, which is the
// credit for that iteration and the next one's base. The slots alternate between two sets.
//
// Failure. Processes do not share an abort word, so a peer could go on accessing the buffers of a
// rank that has given up. Such a worker withdraws its entries, makes its peers give up too, and
// ends only once those that have entered the call have stopped, or after a grace period.
#pragma once

#include <tutti/runtime/cuda/device/reduce_copy.h>
#include <tutti/runtime/cuda/device/worker.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class SimpleWorker : Worker<Block> {
 public:
  TUTTI_DEVICE SimpleWorker(const KernelArgs& args, Block& block) : Worker<Block>(args, block) {}

  TUTTI_DEVICE void run() {
    if (!this->start([](int) { return Word{0}; })) return;
    const Word call = shared_.counters.calls + 1;
    this->save(own_mailbox().counters.calls, call);
    if (enter(static_cast<std::uint32_t>(call)) && run_iterations()) return;
    this->save(own_mailbox().counters.has_failed, 1);
    if (args_.exchanges_buffers) stop_peers(static_cast<std::uint32_t>(shared_.counters.calls + 1));
  }

 private:
  using Base = Worker<Block>;
  using Base::args_, Base::block_, Base::own_mailbox, Base::plan, Base::rank, Base::shared_;

  static constexpr Word idle_type = 0xff;
  /// A peer stops at its next wait. One that was killed, or had finished the call, never answers.
  static constexpr std::uint64_t grace_nanoseconds = 1'000'000'000;
  /// An entry may cross the withdrawal of this worker's own, but by far less than this.
  static constexpr std::uint64_t in_flight_nanoseconds = 1'000'000;

  TUTTI_DEVICE bool enter(std::uint32_t call) {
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

  TUTTI_DEVICE Mailbox::Entry& entry_at(int peer, std::uint32_t call) const {
    return this->mailbox_of(peer).entries[call % 2][rank()];
  }

  TUTTI_DEVICE Word own_type() const {
    return args_.is_idle ? idle_type : static_cast<Word>(args_.type);
  }

  TUTTI_DEVICE void send_entry(int peer, std::uint32_t call) const {
    Mailbox::Entry& entry = entry_at(peer, call);
    if (args_.exchanges_buffers) {
      const Buffers& buffers = args_.buffers[peer];
      block_.store_packet(entry[1], LlPacket::make(std::bit_cast<Word>(buffers.input), call));
      block_.store_packet(entry[2], LlPacket::make(std::bit_cast<Word>(buffers.output), call));
    }
    const Word header = args_.history | own_type() << 32 | static_cast<Word>(args_.memory) << 40;
    block_.store_entry(entry[0], LlPacket::make(header, call));
  }

  TUTTI_DEVICE bool receive_entry(int peer, std::uint32_t call) const {
    Mailbox::Entry& entry = own_mailbox().entries[call % 2][peer];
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
    if (static_cast<std::uint32_t>(header.data()) != args_.history ||
        (type != own_type() && type != idle_type && !args_.is_idle))
      return this->give_up(wait, /*is_mismatch=*/true);
    if (args_.exchanges_buffers) {
      shared_.memory_kinds[peer] = static_cast<MemoryKind>(header.data() >> 40);
      shared_.buffers[peer] = {std::bit_cast<std::byte*>(input.data()),
                               std::bit_cast<std::byte*>(output.data())};
    }
    return true;
  }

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
      for (int page = 0; this->turn_to_page(page); ++page)
        if (!run_page(number, is_ready)) return false;
      if (this->iterations().contains(number + 2))
        this->for_each_peer([&](int peer) {
          if (shared_.page.roles[peer].sends_credit) signal(peer, base_of(number + 1));
        });
    }
    this->save(own_mailbox().counters.progress, base_of(number));

    bool may_leave = true;
    this->for_each_peer([&](int peer) {
      if (const Word levels = shared_.page.roles[peer].exit_levels;
          may_leave && levels > 0 && number > 0)
        may_leave = wait_for({plan().id, WaitReason::exit, peer}, base_of(number - 1) + levels);
    });
    return are_all_ready(may_leave);
  }

  TUTTI_DEVICE void stop_peers(std::uint32_t call) const {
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
          // A slot starts as far from a multiple of 16 as its data does in an aligned buffer.
          const std::int64_t skew = plan().geometry.has_boxes
                                        ? 0
                                        : range.first * size_of(args_.type) & (vector_bytes - 1);
          return shared_.pools[slot.rank] + set_offset + slot.index * plan().slot_bytes + skew;
        });

    const PlanPage& page = shared_.page;
    const ReduceCopy<Block, true> reduce_copy(block_, args_.type, args_.op);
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
      // A peer's word always falls to one thread, so that its values arrive in order.
      this->for_each_peer([&](int peer) {
        bool is_signalled = false;
        for (int i = level.first_signal; i < level.end_signal; ++i)
          is_signalled |= page.syncs[i].peer == peer;
        if (is_signalled) signal(peer, base_of(number) + 1 + level.index);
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
