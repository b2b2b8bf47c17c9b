#include <tutti/tests/fake_cuda/emulated_thread.h>
#include <tutti/tests/fake_cuda/machine.h>

#include <chrono>
#include <cstring>
#include <utility>

namespace tutti::fake_cuda {
namespace {

using cuda::LlPacket;
using cuda::Word;

constexpr auto relaxed = std::memory_order_relaxed;

struct Survey {
  std::mutex mutex;
  std::set<Site> sites;
};

std::atomic<Survey*> current_survey;

LlPacket load_words(LlPacket& packet, std::memory_order order) {
  return {std::atomic_ref(packet.first).load(order), std::atomic_ref(packet.second).load(order)};
}

}  // namespace

std::set<Site> survey(const std::function<void()>& work) {
  Survey found;
  current_survey = &found;
  work();
  current_survey = nullptr;
  return found.sites;
}

Block::Block(const Settings& machine_settings)
    : settings(machine_settings), warp_barriers(settings.warps) {
  ::pthread_barrier_init(&barrier, nullptr, settings.warps * warp_size);
  for (pthread_barrier_t& warp : warp_barriers) ::pthread_barrier_init(&warp, nullptr, warp_size);
  std::memset(static_cast<void*>(&shared), 0xa5, sizeof shared);  // It starts uninitialized.
}

Block::~Block() {
  ::pthread_barrier_destroy(&barrier);
  for (pthread_barrier_t& warp : warp_barriers) ::pthread_barrier_destroy(&warp);
}

std::optional<Bug> EmulatedThread::bug_at(Site::Kind kind, Location here) const {
  const auto site = [&] {
    const std::string_view path = here.file_name();
    return Site{kind, std::string(path.substr(path.rfind('/') + 1)), static_cast<int>(here.line())};
  };
  if (Survey* found = current_survey.load(relaxed)) {
    const std::scoped_lock lock(found->mutex);
    found->sites.insert(site());
  }
  const auto& planted = block_.settings.planted;
  if (planted && planted->first.line == static_cast<int>(here.line()) && planted->first == site())
    return planted->second;
  return std::nullopt;
}

bool EmulatedThread::sync_threads_and(bool vote, Location here) {
  if (bug_at(Site::Kind::barrier, here)) return vote;
  // Two, or a quick thread's next veto could hide this one from a slow thread.
  std::atomic<int>& vetoed = block_.vetoed[++votes_ % 2];
  if (!vote) vetoed.store(votes_, relaxed);
  ::pthread_barrier_wait(&block_.barrier);
  return vetoed.load(relaxed) != votes_;
}

void EmulatedThread::sync_warp(Location here) const {
  if (!bug_at(Site::Kind::barrier, here))
    ::pthread_barrier_wait(&block_.warp_barriers[thread_ / warp_size]);
}

void EmulatedThread::listen(const void* word) {
  polled_ = word;
  bell_ = &Bell::of(word);
  heard_ = bell_->rings();
}

bool EmulatedThread::is_local(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(block_.local_pools.data()) <
         block_.local_pools.size();
}

void EmulatedThread::poll(const void* word) {
  listen(word);
  if (!is_local(word)) machine().complain("a block polls the memory of another GPU");
}

Word EmulatedThread::load_acquire(Word& word, Location here) {
  poll(&word);
  return std::atomic_ref(word).load(bug_at(Site::Kind::acquire, here) ? relaxed
                                                                      : std::memory_order_acquire);
}

void EmulatedThread::store_release(Word& word, Word value, Location here) const {
  std::atomic_ref(word).store(
      value, bug_at(Site::Kind::release, here) ? relaxed : std::memory_order_release);
  Bell::of(&word).ring();
}

Word EmulatedThread::load_relaxed(Word& word) {
  listen(&word);
  return std::atomic_ref(word).load(relaxed);
}

void EmulatedThread::store_relaxed(Word& word, Word value) {
  std::atomic_ref(word).store(value, relaxed);
  Bell::of(&word).ring();
}

LlPacket EmulatedThread::load_packet(LlPacket& packet, Location here) {
  poll(&packet);
  LlPacket found = load_words(packet, relaxed);
  constexpr Word data = 0xffffffff;
  const std::optional<Bug> bug = bug_at(Site::Kind::packet, here);
  if (bug == Bug::first_flag) found.first = (found.first & data) | (found.second & ~data);
  if (bug == Bug::second_flag) found.second = (found.second & data) | (found.first & ~data);
  return found;
}

void EmulatedThread::store_words(LlPacket& packet, LlPacket value, std::memory_order order) const {
  // Neighbours tear in opposite ways. On GPU 1, the later threads of a block are also far slower
  // than the first to store to their own memory, and so than their peers.
  const bool is_backwards = reinterpret_cast<std::uintptr_t>(&packet) / sizeof packet % 2 == 1;
  const std::chrono::microseconds delay(block_.gpu == 1 && is_local(&packet) ? 500 * thread_ : 100);
  for (const bool is_second : {is_backwards, !is_backwards}) {
    if (block_.settings.tears_packets) std::this_thread::sleep_for(delay);
    std::atomic_ref(is_second ? packet.second : packet.first)
        .store(is_second ? value.second : value.first, order);
    Bell::of(&packet).ring();
  }
}

void EmulatedThread::store_packet(LlPacket& packet, LlPacket value) const {
  store_words(packet, value, relaxed);
}

LlPacket EmulatedThread::load_entry(LlPacket& packet, Location here) {
  poll(&packet);
  return load_words(packet,
                    bug_at(Site::Kind::acquire, here) ? relaxed : std::memory_order_acquire);
}

void EmulatedThread::store_entry(LlPacket& packet, LlPacket value, Location here) const {
  store_words(packet, value,
              bug_at(Site::Kind::release, here) ? relaxed : std::memory_order_release);
}

std::uint64_t EmulatedThread::nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A thread may poll several words at once. The last is known to be missing only if it comes up
// twice.
void EmulatedThread::relax() {
  if (std::exchange(slept_on_, polled_) == polled_) bell_->await(heard_);
}

}  // namespace tutti::fake_cuda
