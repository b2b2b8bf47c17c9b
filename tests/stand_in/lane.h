// The Block policy of the stand-in: a thread for each lane. Under ThreadSanitizer, a missing
// barrier, acquire or release shows as a data race.
#pragma once

#include <tutti/runtime/cuda/block.h>
#include <tutti/tests/stand_in/bell.h>
#include <tutti/tests/stand_in/stand_in.h>

#include <pthread.h>

#include <atomic>
#include <source_location>

namespace tutti::stand_in {

/// What the lanes of one block share.
struct Block {
  explicit Block(const Settings& machine_settings);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  const Settings& settings;
  pthread_barrier_t barrier{};
  std::array<std::atomic<int>, 2>
      vetoed{};  ///< The last vote that failed: an even one, an odd one.
  cuda::Desk desk{};
  cuda::Station station{};       ///< For the checks, whatever the kernel has on its desk.
  std::ptrdiff_t in_shadow = 0;  ///< From an LL line to the plain word beside it.
  std::ptrdiff_t out_shadow = 0;
};

class Lane {
 public:
  using Here = std::source_location;
  using Word = cuda::Word;

  static constexpr int flag_bits = 6;
  static constexpr unsigned spins_per_check = 4;

  Lane(Block& block, int lane) : block_(block), lane_(lane) {}

  /// A lane may run several blocks in turn, if they never wait for each other.
  void become(int index) { index_ = index; }

  int index() const { return index_; }
  int lane() const { return lane_; }
  int lanes() const { return block_.settings.lanes; }
  cuda::Desk& desk() const { return block_.desk; }

  bool all(bool vote, Here here = Here::current());
  Word load_acquire(Word& word, cuda::Scope scope, Here here = Here::current());
  void store_release(Word& word, Word value, cuda::Scope scope, Here here = Here::current()) const;
  Word load_relaxed(Word& word);
  static void store_relaxed(Word& word, Word value);
  cuda::Line load_line(cuda::Line& line, Here here = Here::current());
  void store_line(cuda::Line& line, cuda::Line value) const;
  static std::uint64_t nanoseconds();
  void relax();

 private:
  std::optional<Bug> bug_at(Site::Kind kind, Here here) const;
  void accept_line();
  void listen(const void* word);
  void check_scope(const Word& word, cuda::Scope scope, bool polls) const;

  Block& block_;
  cuda::Line* last_line_ = nullptr;
  Bell* bell_ = nullptr;  // of the last word that it polled
  std::uint32_t heard_ = 0;
  int lane_;
  int index_ = 0;
  int votes_ = 0;
};

}  // namespace tutti::stand_in
