#include <tutti/tests/fake_cuda/futex_event.h>

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace tutti::fake_cuda {
namespace {

constexpr std::size_t event_page_bytes = 4096;
constexpr std::size_t bytes_per_event = 16;

// Mapped during static initialization, so that all forked ranks share the events.
FutexEvent* const futex_events = static_cast<FutexEvent*>(
    ::mmap(nullptr, event_page_bytes / bytes_per_event * sizeof(FutexEvent), PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_ANONYMOUS, -1, 0));

}  // namespace

FutexEvent& FutexEvent::of(const void* word) {
  return futex_events[reinterpret_cast<std::uintptr_t>(word) % event_page_bytes / bytes_per_event];
}

void FutexEvent::notify() {
  notify_count_.fetch_add(1, std::memory_order_relaxed);
  if (sleepers_.load(std::memory_order_relaxed) > 0)
    ::syscall(SYS_futex, &notify_count_, FUTEX_WAKE, INT_MAX);
}

void FutexEvent::wait(std::uint32_t seen_count) {
  const timespec timeout{.tv_sec = 0, .tv_nsec = 10'000'000};
  sleepers_.fetch_add(1, std::memory_order_relaxed);
  ::syscall(SYS_futex, &notify_count_, FUTEX_WAIT, seen_count, &timeout);
  sleepers_.fetch_sub(1, std::memory_order_relaxed);
}

}  // namespace tutti::fake_cuda
