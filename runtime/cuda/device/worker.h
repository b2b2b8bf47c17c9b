// Defines Worker, the base class that the Simple and LL kernels share, and also the probe kernel. A
// worker is one thread block of one rank. It runs the rank's whole plan on its own stripe of every
// chunk, and waits only for the worker with the same index on other ranks.
//
// Here and in the derived classes, a function that waits returns false if the wait has failed. The
// kernel then exits, as described at ErrorFlags in kernel_args.h.
#pragma once

#include <tutti/runtime/cuda/device/page_loader.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class Worker {
 protected:
  TUTTI_DEVICE Worker(const KernelArgs& args, Block& block)
      : args_(args), block_(block), shared_(block.shared()), memory_(args.memory) {}

  // The accessors recompute their values at each use, because caching them would take registers
  // that the data loops need.
  TUTTI_DEVICE int rank() const { return shared_.page.rank; }
  TUTTI_DEVICE const DevicePlan& plan() const { return args_.plans[static_cast<int>(memory_)]; }
  TUTTI_DEVICE Iterations iterations() const {
    return plan().iterations(block_.worker(), block_.workers());
  }
  TUTTI_DEVICE Mailbox& own_mailbox() const {
    return mailbox_in(args_.local_pools + block_.local_rank() * args_.layout.bytes);
  }

  /// Loads the counters, the pool addresses and the first page into shared memory. The loads are
  /// independent, so together they take one round trip to global memory. Thread p also calls
  /// `load_peer_word(p)`, and stores the result to `ll_credits[p]` in shared memory. Returns false
  /// if an earlier launch has failed.
  template <class LoadPeerWord>
  TUTTI_DEVICE bool load_state(LoadPeerWord load_peer_word) {
    const int first = block_.thread_idx();
    const WorkerCounters counters = own_mailbox().counters;
    std::byte* pool = first < args_.ranks ? args_.pools[first] : nullptr;
    const Word word = first < args_.ranks ? load_peer_word(first) : 0;
    fetch_page(block_, plan(), 0);
    for_each_peer([&](int peer) {
      shared_.pools[peer] = peer == first ? pool : args_.pools[peer];
      shared_.ll_credits[peer] = peer == first ? word : 0;
    });
    if (first == 0) shared_.counters = counters;
    block_.sync_threads();
    // Test the copy in shared memory. Testing the local `counters` would make the page fetch wait
    // until the counters had been loaded.
    return shared_.counters.has_failed == 0;
  }

  /// Stores a counter for the next launch. This cannot race, because all threads have already read
  /// the counters in `load_state`.
  TUTTI_DEVICE void save_counter(Word& counter, Word value) const {
    if (block_.thread_idx() == 0) counter = value;
  }

  /// Loads another page into shared memory. The first barrier waits for threads that are still
  /// reading the old page.
  TUTTI_DEVICE void replace_page(int page) {
    block_.sync_threads();
    fetch_page(block_, plan(), page);
    block_.sync_threads();
    page_ = page;
  }

  /// Makes `page` the page in shared memory. Returns false if the plan has no such page. Pages must
  /// be selected in order, starting from 0.
  TUTTI_DEVICE bool select_page(int page) {
    if (page > 0 && shared_.page.is_last) return false;
    if (page != page_) replace_page(page);
    return true;
  }

  /// Calls `visit` for every rank, including this one, spread over the block's threads. A given
  /// rank always goes to the same thread.
  template <class Visit>
  TUTTI_DEVICE void for_each_peer(Visit visit) const {
    TUTTI_NO_UNROLL
    for (int peer = block_.thread_idx(); peer < args_.ranks; peer += block_.block_dim())
      visit(peer);
  }

  TUTTI_DEVICE bool is_connected(int peer) const {
    return peer != rank() && shared_.pools[peer] != nullptr;
  }

  TUTTI_DEVICE Mailbox& mailbox_of(int peer) const { return mailbox_in(shared_.pools[peer]); }

  /// Spins until `poll` returns true. Returns false on a timeout, an abort or a mismatched call.
  /// `describe(is_mismatch)` is called only once every `polls_per_check` failed polls. It returns
  /// the WaitRecord, and sets `is_mismatch` if the data that has arrived belongs to a different
  /// call.
  template <class Poll, class Describe>
  TUTTI_DEVICE bool spin_until(Poll poll, Describe describe) const {
    std::uint64_t deadline = 0;
    TUTTI_NO_UNROLL
    for (unsigned polls = 1; !poll(); ++polls) {
      block_.relax();
      if (polls % Block::polls_per_check != 0) continue;
      bool is_mismatch = false;
      const WaitRecord wait = describe(is_mismatch);
      const std::uint64_t now = block_.nanoseconds();
      if (deadline == 0) deadline = now + args_.timeout_nanoseconds;
      if (is_mismatch || now > deadline || block_.load_relaxed(own_mailbox().is_aborted) != 0 ||
          block_.load_relaxed(*args_.errors.abort) != 0)
        return fail_wait(wait, is_mismatch);
    }
    return true;
  }

  /// Records the failed wait, sets the abort word, and returns false. Threads may race to store the
  /// record, and any of their records is valid.
  TUTTI_DEVICE bool fail_wait(const WaitRecord& wait, bool is_mismatch) const {
    RankStatus& status = args_.errors.ranks[rank()];
    Word& record = is_mismatch ? status.mismatch : status.blocked;
    if (block_.load_relaxed(record) == 0) block_.store_relaxed(record, wait.pack());
    block_.store_relaxed(*args_.errors.abort, 1);
    return false;
  }

  const KernelArgs& args_;
  Block& block_;
  BlockSharedMem& shared_;
  MemoryKind memory_;  // Selects the plan from `args_.plans`.

 private:
  TUTTI_DEVICE Mailbox& mailbox_in(std::byte* pool) const {
    return reinterpret_cast<Mailbox*>(pool)[block_.worker()];
  }

  int page_ = 0;  // The page that is in shared memory.
};

/// The probe kernel: stores to every peer's mailbox, so that the host can check that the stores
/// arrive. Peer access can be granted and still not work, as behind some IOMMUs.
template <BlockPolicy Block>
TUTTI_DEVICE void run_probe(const ProbeArgs& args, Block& block) {
  for (int peer = block.thread_idx(); peer < args.ranks; peer += block.block_dim())
    if (args.pools[peer] != nullptr)
      block.store_relaxed(reinterpret_cast<Mailbox*>(args.pools[peer])->probes[args.rank], 1);
}

}  // namespace tutti::cuda
