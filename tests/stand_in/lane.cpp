#include <tutti/tests/stand_in/lane.h>
#include <tutti/tests/stand_in/machine.h>

#include <chrono>

namespace tutti::stand_in {
namespace {

using cuda::Line;
using cuda::Scope;
using cuda::Word;

constexpr auto relaxed = std::memory_order_relaxed;

struct Survey {
  std::mutex mutex;
  std::set<Site> sites;
};

std::atomic<Survey*> current_survey;

template <class T>
bool holds(const T* whole, const Word& word) {
  return reinterpret_cast<std::uintptr_t>(&word) - reinterpret_cast<std::uintptr_t>(whole) <
         sizeof(T);
}

volatile Word& shadow_of(Line& line, std::ptrdiff_t distance) {
  return *reinterpret_cast<Word*>(reinterpret_cast<std::byte*>(&line) + distance);
}

}  // namespace

std::set<Site> survey(const std::function<void()>& work) {
  Survey found;
  current_survey = &found;
  work();
  current_survey = nullptr;
  return found.sites;
}

Block::Block(const Settings& machine_settings) : settings(machine_settings) {
  ::pthread_barrier_init(&barrier, nullptr, settings.lanes);
}

Block::~Block() { ::pthread_barrier_destroy(&barrier); }

std::optional<Bug> Lane::bug_at(Site::Kind kind, Here here) const {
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

void Lane::check_scope(const Word& word, Scope scope, bool polls) const {
  const cuda::Link& in = block_.station.in;
  const cuda::Link& out = block_.station.out;
  const bool is_far = (in.scope == Scope::system && holds(in.credit, word)) ||
                      (out.scope == Scope::system && holds(out.inbox, word));
  const bool is_written_from_afar = (in.scope == Scope::system && holds(in.inbox, word)) ||
                                    (out.scope == Scope::system && holds(out.credit, word));
  if (is_far && polls) machine().complain("a block polls the memory of another GPU");
  if ((is_far || is_written_from_afar) && scope != Scope::system)
    machine().complain("two GPUs synchronize within the scope of one");
}

/// A line that the lane has not spun on is one that it has taken.
void Lane::accept_line() {
  if (last_line_ == nullptr) return;
  [[maybe_unused]] const Word shadow = shadow_of(*last_line_, block_.in_shadow);
  last_line_ = nullptr;
}

bool Lane::all(bool vote, Here here) {
  accept_line();
  if (bug_at(Site::Kind::barrier, here)) return vote;
  // Two, or a quick lane's next veto could hide this one from a slow lane.
  std::atomic<int>& vetoed = block_.vetoed[++votes_ % 2];
  if (!vote) vetoed.store(votes_, relaxed);
  ::pthread_barrier_wait(&block_.barrier);
  return vetoed.load(relaxed) != votes_;
}

void Lane::listen(const void* word) {
  bell_ = &Bell::of(word);
  heard_ = bell_->rings();
}

Word Lane::load_acquire(Word& word, Scope scope, Here here) {
  listen(&word);
  check_scope(word, scope, /*polls=*/true);
  const std::optional<Bug> bug = bug_at(Site::Kind::acquire, here);
  if (bug == Bug::never_waits) return UINT64_MAX;
  return bug ? load_relaxed(word) : std::atomic_ref(word).load(std::memory_order_acquire);
}

void Lane::store_release(Word& word, Word value, Scope scope, Here here) const {
  check_scope(word, scope, /*polls=*/false);
  if (bug_at(Site::Kind::release, here)) return store_relaxed(word, value);
  std::atomic_ref(word).store(value, std::memory_order_release);
  Bell::of(&word).ring();
}

Word Lane::load_relaxed(Word& word) {
  listen(&word);
  return std::atomic_ref(word).load(relaxed);
}

void Lane::store_relaxed(Word& word, Word value) {
  std::atomic_ref(word).store(value, relaxed);
  Bell::of(&word).ring();
}

Line Lane::load_line(Line& line, Here here) {
  listen(&line);
  const auto order = block_.settings.orders_lines ? std::memory_order_acquire : relaxed;
  Line found{std::atomic_ref(line.first).load(order), std::atomic_ref(line.second).load(order)};
  accept_line();
  if (block_.settings.orders_lines) last_line_ = &line;

  constexpr Word data = 0xffffffff;
  const std::optional<Bug> bug = bug_at(Site::Kind::line, here);
  if (bug == Bug::first_flag) found.first = (found.first & data) | (found.second & ~data);
  if (bug == Bug::second_flag) found.second = (found.second & data) | (found.first & ~data);
  return found;
}

void Lane::store_line(Line& line, Line value) const {
  const Settings& settings = block_.settings;
  if (settings.orders_lines) shadow_of(line, block_.out_shadow) = 0;
  const auto order = settings.orders_lines ? std::memory_order_release : relaxed;
  // Neighbours tear in opposite ways.
  const bool is_backwards = reinterpret_cast<std::uintptr_t>(&line) / sizeof line % 2 == 1;
  for (const bool is_second : {is_backwards, !is_backwards}) {
    if (settings.tears_lines) std::this_thread::sleep_for(std::chrono::microseconds(100));
    std::atomic_ref(is_second ? line.second : line.first)
        .store(is_second ? value.second : value.first, order);
    Bell::of(&line).ring();
  }
}

std::uint64_t Lane::nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Lane::relax() {
  last_line_ = nullptr;
  bell_->await(heard_);
}

}  // namespace tutti::stand_in
