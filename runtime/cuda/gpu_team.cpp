#include <tutti/compiler/verify/wiring.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/cuda/gpu_team.h>

#include <fmt/core.h>

#include <algorithm>
#include <thread>

namespace tutti::cuda {
namespace {

Word read(Word& word) { return std::atomic_ref(word).load(); }

class Lease final : public Executor {
 public:
  Lease(GpuTeam& team, GpuPlan& plan) : team_(team), plan_(plan) {}

  void run(int rank, const Call& call) override {
    // A fault in the kernel would ruin the whole context.
    const Gpu gpu = team_.seat(rank).gpu;
    const auto [inputs, outputs] = plan_.script.passed_elements(rank, call.part_count);
    if ((inputs > 0 && !gpu.reaches(call.input)) || (outputs > 0 && !gpu.reaches(call.output)))
      throw UsageError(
          fmt::format("rank {}: a buffer is not in the memory of GPU {}", rank, gpu.number()),
          "take it from Communicator::allocate, or from cudaMalloc on that GPU");
    plan_.run(rank, call);
  }

  const std::shared_ptr<void> token = std::make_shared<int>();

 private:
  GpuTeam& team_;
  GpuPlan& plan_;
};

/// A Stall in a script.
struct Blame {
  const Script& script;
  Stall stall;

  int rank() const { return script.source.wiring().block_of(stall.command).rank; }

  int peer() const {
    const Wiring& wiring = script.source.wiring();
    const Wiring::Node& node = wiring.nodes[stall.command];
    return wiring.block_of(stall.wait == Wait::message ? node.sender : node.receiver).rank;
  }

  Diagnostic describe() const {
    if (stall.wait == Wait::other_blocks)
      return {.message = "the blocks of a rank wait for each other"};
    return script.describe_wait(stall.command, stall.wait,
                                stall.wait == Wait::dependency ? none : peer());
  }
};

}  // namespace

Gpu open_gpu(int rank, const CommunicatorOptions& options) {
  if (!options.gpus.empty()) return Gpu::open(options.gpus[rank % options.gpus.size()]);
  all_gpus();  // it says best why there is none
  return Gpu::open(Gpu::current());
}

GpuTeam::GpuTeam(std::shared_ptr<Team> host, int first_rank, const std::vector<Gpu>& gpus,
                 const CommunicatorOptions& options)
    : Team(host->ranks(), options),
      host_(std::move(host)),
      first_rank_(first_rank),
      alarm_(allocate_mapped(sizeof(Alarm) + ranks() * sizeof(Word))) {
  for (const Gpu gpu : gpus) {
    const auto fellow = std::ranges::find(seats_, gpu, &Seat::gpu);
    seats_.push_back(
        {gpu, nullptr, fellow == seats_.end() ? std::make_shared<Queue>(gpu) : fellow->queue});
  }
}

GpuTeam::~GpuTeam() {
  for (const Seat& own : seats_) capture_error([&] { own.gpu.finish(); });
}

std::shared_ptr<Allocator> GpuTeam::allocator(int rank) const {
  return make_allocator(seat(rank).gpu);
}

CommunicatorOptions GpuTeam::options_of(int rank) const {
  CommunicatorOptions own = options();
  own.gpus = {seat(rank).gpu.number()};
  return own;
}

std::shared_ptr<Team> GpuTeam::split(int rank, const std::vector<int>& members) {
  const auto place = static_cast<int>(std::ranges::find(members, rank) - members.begin());
  return join_gpus(host_->split(rank, members), place, options_of(rank));
}

void GpuTeam::check_call(int rank, bool is_capturable) {
  if (is_alarmed()) explain(rank);
  if (!is_capturable && seat(rank).gpu.is_capturing(seat(rank).stream))
    throw UsageError(
        fmt::format("rank {}: its stream is being captured, but this call cannot be", rank),
        "load the schedule, or make the same call once, before the capture begins");
}

void GpuTeam::begin(int rank, const CallRecord& call) {
  const ApiCall verb = call.unpack().verb;
  check_call(rank, verb != ApiCall::load && verb != ApiCall::split);
  host_->begin(rank, call);
}

// Where there are several processes, each holds its plans for as long as any does.
void GpuTeam::free_unused_plans() {
  std::vector<char> own;
  for (const auto& [number, entry] : plans_)
    own.push_back(entry.lease.expired() && !entry.plan->is_captured ? 1 : 0);
  std::vector<char> all = own;
  const bool is_alone = pool() != nullptr;
  if (!is_alone && !own.empty()) {
    all.resize(own.size() * ranks());
    allgather(first_rank_, std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)),
              options().timeout);
  }
  for (std::size_t i = 0; i < all.size(); ++i)
    if (all[i] == 0) own[i % own.size()] = 0;
  if (std::ranges::count(own, 1) == 0) return;

  for (const Seat& any : seats_) any.gpu.finish();
  if (is_alarmed()) explain(first_rank_);
  std::vector<int> unused;
  for (auto is_unused = own.begin(); const auto& [number, entry] : plans_)
    if (*is_unused++ == 1) unused.push_back(number);
  for (const int number : unused) plans_.at(number).plan->disconnect();
  if (!is_alone) barrier(first_rank_);
  const std::scoped_lock lock(mutex_);
  for (const int number : unused) plans_.erase(number);
}

std::unique_ptr<Executor> GpuTeam::prepare(const Script& script) {
  free_unused_plans();
  Entry entry{make_plan(script, ++loads_)};
  GpuPlan& plan = *entry.plan;
  auto lease = std::make_unique<Lease>(*this, plan);
  entry.lease = lease->token;
  {
    const std::scoped_lock lock(mutex_);
    plans_.emplace(plan.number, std::move(entry));
  }
  plan.install();
  return lease;
}

void GpuTeam::disconnect_plans() {
  for (const auto& [number, entry] : plans_) entry.plan->disconnect();
}

void GpuTeam::leak_plans() {
  for (auto& [number, entry] : plans_) std::ignore = entry.plan.release();
}

bool GpuTeam::is_alarmed() const { return read(alarm()->abort) != 0; }

void GpuTeam::abort() { std::atomic_ref(alarm()->abort).store(1); }

std::string GpuTeam::cause() const {
  return fmt::format("timed out after {:g} s", options().timeout.count());
}

/// The kernels have the deadlines. This only hears sooner of a peer that is lost.
void GpuTeam::await(int rank, const std::function<bool()>& is_done) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  while (!is_done()) {
    const Clock::duration waited = Clock::now() - start;
    if (waited < std::chrono::milliseconds(5)) {
      std::this_thread::yield();
      continue;
    }
    if (is_alarmed() || (host_->look_around(rank) && !is_done())) explain(rank);
    // It oversleeps by a hundredth at most.
    std::this_thread::sleep_for(
        std::min<Clock::duration>(waited / 100, std::chrono::milliseconds(5)));
  }
  if (is_alarmed()) explain(rank);
}

void GpuTeam::drain(int rank) {
  await(rank, [&] { return seat(rank).queue->done().has_passed(); });
}

void GpuTeam::synchronize(int rank) {
  check_call(rank, /*is_capturable=*/false);
  await(rank, [&] { return seat(rank).gpu.is_idle(seat(rank).stream); });
}

void GpuTeam::look_for_capture(int rank) {
  capture_error([&] {
    if (seat(rank).gpu.is_capturing(seat(rank).stream)) has_met_capture_ = true;
  });
}

/// Afterwards no kernel of this process touches a buffer. Waiting would ruin a capture, though.
void GpuTeam::stop(int rank) {
  look_for_capture(rank);
  abort();
  for (const Seat& any : seats_)
    if (!has_met_capture_) capture_error([&] { any.gpu.finish(); });
}

Diagnostic GpuTeam::describe_stall(std::optional<int> lost) const {
  const auto blame = [&](Word word) {
    const Stall stall = Stall::unpack(word);
    return Blame{plans_.at(stall.plan).plan->script, stall};
  };
  if (const Word word = read(alarm()->mismatch); word != 0)
    throw disagreement(blame(word).rank(), {}, blame(word).peer(), {});

  // Best is a wait for the rank that is lost, and then for one that does not wait itself.
  std::vector<Word> words(ranks());
  std::vector<bool> is_stalled(ranks());
  for (int peer = 0; peer < ranks(); ++peer) {
    words[peer] = read(stalls()[peer]);
    if (words[peer] != 0) is_stalled[blame(words[peer]).rank()] = true;
  }
  if (lost && words[*lost] != 0) return blame(words[*lost]).describe();
  for (const bool may_be_stalled : {false, true})
    for (int peer = 0; peer < ranks(); ++peer)
      if (words[peer] != 0 && (may_be_stalled || !is_stalled[peer]))
        return blame(words[peer]).describe();
  if (const Word word = read(alarm()->own_stall); word != 0) return blame(word).describe();
  return {.message = lost ? fmt::format("rank {}", *lost) : "no step was waiting"};
}

void GpuTeam::explain(int rank) {
  const std::optional<int> lost = host_->look_around(rank);  // it may know a deeper cause
  stop(rank);
  const std::scoped_lock lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  Diagnostic wait = describe_stall(lost);
  wait.message = (lost ? "a peer is lost" : cause()) + ": " + wait.message;
  throw EnvironmentError(wait);
}

void GpuTeam::abandon(int rank, const std::exception_ptr& error) {
  std::exception_ptr first;
  {
    // Before the alarm goes off, or another thread would take that for a time-out.
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error;
    first = error_;
  }
  look_for_capture(rank);  // before the others hear, and stop
  host_->announce(first);
  stop(rank);
  host_->abandon(rank, first);
  std::rethrow_exception(first);
}

void GpuTeam::leave(int rank) {
  use_stream(rank, nullptr);  // it may be gone
  capture_error([&] {
    try {
      drain(rank);
    } catch (...) {
      abandon(rank, std::current_exception());
    }
  });
  if (pool() == nullptr) {
    capture_error([&] { seat(rank).gpu.finish(); });
    disconnect_plans();
  }
  host_->leave(rank);
}

}  // namespace tutti::cuda
