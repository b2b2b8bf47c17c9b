#include <tutti/tests/fake_cuda/driver_state.h>
#include <tutti/tests/fake_cuda/emulated_thread.h>

#include <chrono>
#include <cstring>
#include <utility>

namespace tutti::fake_cuda {
namespace {

using cuda::LlPacket;
using cuda::Word;

struct SyncSiteCollector {
  std::mutex mutex;
  std::set<SyncSite> sites;
};

std::atomic<SyncSiteCollector*> active_collector;

LlPacket load_packet_words(LlPacket& packet, std::memory_order order) {
  return {std::atomic_ref(packet.first).load(order), std::atomic_ref(packet.second).load(order)};
}

}  // namespace

std::set<SyncSite> collect_sync_sites(const std::function<void()>& work) {
  SyncSiteCollector found;
  active_collector = &found;
  work();
  active_collector = nullptr;
  return found.sites;
}

EmulatedBlock::EmulatedBlock(const Settings& fake_settings)
    : settings(fake_settings), warp_barriers(settings.warps) {
  ::pthread_barrier_init(&barrier, nullptr, settings.warps * warp_size);
  for (pthread_barrier_t& warp : warp_barriers) ::pthread_barrier_init(&warp, nullptr, warp_size);
  std::memset(static_cast<void*>(&shared), 0xa5,
              sizeof shared);  // Shared memory starts uninitialized.
}

EmulatedBlock::~EmulatedBlock() {
  ::pthread_barrier_destroy(&barrier);
  for (pthread_barrier_t& warp : warp_barriers) ::pthread_barrier_destroy(&warp);
}

std::optional<SyncFault> EmulatedThread::fault_at(SyncSite::Kind kind, Location here) const {
  const auto site = [&] {
    const std::string_view path = here.file_name();
    return SyncSite{kind, std::string(path.substr(path.rfind('/') + 1)),
                    static_cast<int>(here.line())};
  };
  if (SyncSiteCollector* found = active_collector.load(std::memory_order_relaxed)) {
    const std::scoped_lock lock(found->mutex);
    found->sites.insert(site());
  }
  const auto& sync_fault = block_.settings.sync_fault;
  if (sync_fault && sync_fault->first.line == static_cast<int>(here.line()) &&
      sync_fault->first == site())
    return sync_fault->second;
  return std::nullopt;
}

bool EmulatedThread::sync_threads_and(bool vote, Location here) {
  if (fault_at(SyncSite::Kind::barrier, here)) return vote;
  // Consecutive barriers use different elements of `last_false_vote`. With only one, a fast
  // thread's vote at the next barrier could overwrite this result before a slow thread has read it.
  std::atomic<int>& last_false_vote = block_.last_false_vote[++votes_ % 2];
  if (!vote) last_false_vote.store(votes_, std::memory_order_relaxed);
  ::pthread_barrier_wait(&block_.barrier);
  return last_false_vote.load(std::memory_order_relaxed) != votes_;
}

void EmulatedThread::sync_warp(Location here) const {
  if (!fault_at(SyncSite::Kind::barrier, here))
    ::pthread_barrier_wait(&block_.warp_barriers[thread_ / warp_size]);
}

void EmulatedThread::watch(const void* word) {
  polled_ = word;
  event_ = &FutexEvent::of(word);
  seen_count_ = event_->notify_count();
}

bool EmulatedThread::is_local(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(block_.local_pools.data()) <
         block_.local_pools.size();
}

void EmulatedThread::poll(const void* word) {
  watch(word);
  if (!is_local(word)) driver().report_violation("a block polls the memory of another GPU");
}

Word EmulatedThread::load_acquire(Word& word, Location here) {
  poll(&word);
  return std::atomic_ref(word).load(fault_at(SyncSite::Kind::acquire, here)
                                        ? std::memory_order_relaxed
                                        : std::memory_order_acquire);
}

void EmulatedThread::store_release(Word& word, Word value, Location here) const {
  std::atomic_ref(word).store(value, fault_at(SyncSite::Kind::release, here)
                                         ? std::memory_order_relaxed
                                         : std::memory_order_release);
  FutexEvent::of(&word).notify();
}

Word EmulatedThread::load_relaxed(Word& word) {
  watch(&word);
  return std::atomic_ref(word).load(std::memory_order_relaxed);
}

void EmulatedThread::store_relaxed(Word& word, Word value) {
  std::atomic_ref(word).store(value, std::memory_order_relaxed);
  FutexEvent::of(&word).notify();
}

LlPacket EmulatedThread::load_packet(LlPacket& packet, Location here) {
  poll(&packet);
  LlPacket found = load_packet_words(packet, std::memory_order_relaxed);
  constexpr Word data = 0xffffffff;
  const std::optional<SyncFault> fault = fault_at(SyncSite::Kind::packet, here);
  if (fault == SyncFault::first_flag) found.first = (found.first & data) | (found.second & ~data);
  if (fault == SyncFault::second_flag) found.second = (found.second & data) | (found.first & ~data);
  return found;
}

void EmulatedThread::store_words(LlPacket& packet, LlPacket value, std::memory_order order) const {
  // Adjacent packets store their two words in opposite orders, so a reader must check both flags.
  // With Settings::tears_packets, each store is delayed. When GPU 1 stores to its own memory, the
  // delay is proportional to the thread index, so that the other threads lag far behind thread 0
  // and behind the peer GPUs. That exposes a missing barrier after those stores.
  const bool is_reversed = reinterpret_cast<std::uintptr_t>(&packet) / sizeof packet % 2 == 1;
  const std::chrono::microseconds delay(block_.gpu == 1 && is_local(&packet) ? 500 * thread_ : 100);
  for (const bool is_second : {is_reversed, !is_reversed}) {
    if (block_.settings.tears_packets) std::this_thread::sleep_for(delay);
    std::atomic_ref(is_second ? packet.second : packet.first)
        .store(is_second ? value.second : value.first, order);
    FutexEvent::of(&packet).notify();
  }
}

void EmulatedThread::store_packet(LlPacket& packet, LlPacket value) const {
  store_words(packet, value, std::memory_order_relaxed);
}

LlPacket EmulatedThread::load_entry(LlPacket& packet, Location here) {
  poll(&packet);
  return load_packet_words(packet, fault_at(SyncSite::Kind::acquire, here)
                                       ? std::memory_order_relaxed
                                       : std::memory_order_acquire);
}

void EmulatedThread::store_entry(LlPacket& packet, LlPacket value, Location here) const {
  store_words(packet, value,
              fault_at(SyncSite::Kind::release, here) ? std::memory_order_relaxed
                                                      : std::memory_order_release);
}

std::uint64_t EmulatedThread::nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Sleeps until the next store to the word that this thread loaded last. If the thread polls several
// words in turn, that word may already have its value, and no store would end the sleep. So the
// thread sleeps only if the same word was also the last one loaded before the previous relax().
void EmulatedThread::relax() {
  if (std::exchange(previously_polled_, polled_) == polled_) event_->wait(seen_count_);
}

}  // namespace tutti::fake_cuda
