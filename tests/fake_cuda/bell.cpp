#include <tutti/tests/fake_cuda/bell.h>

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace tutti::fake_cuda {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr std::size_t page = 4096;
constexpr std::size_t bytes_a_bell = 16;

// Before any rank is forked.
Bell* const bells =
    static_cast<Bell*>(::mmap(nullptr, page / bytes_a_bell * sizeof(Bell), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0));

}  // namespace

Bell& Bell::of(const void* word) {
  return bells[reinterpret_cast<std::uintptr_t>(word) % page / bytes_a_bell];
}

void Bell::ring() {
  rings_.fetch_add(1, relaxed);
  if (sleepers_.load(relaxed) > 0) ::syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX);
}

void Bell::await(std::uint32_t heard) {
  const timespec longest{.tv_sec = 0, .tv_nsec = 10'000'000};
  sleepers_.fetch_add(1, relaxed);
  ::syscall(SYS_futex, &rings_, FUTEX_WAIT, heard, &longest);
  sleepers_.fetch_sub(1, relaxed);
}

}  // namespace tutti::fake_cuda
