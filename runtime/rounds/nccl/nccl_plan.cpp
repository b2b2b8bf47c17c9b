#include <tutti/runtime/memory/offset_allocator.h>
#include <tutti/runtime/rounds/nccl/nccl_plan.h>
#include <tutti/runtime/rounds/rounds.h>

#include <fmt/core.h>

#include <set>

namespace tutti::nccl {
namespace {

using cuda::RoundLaunch;
using cuda::Staging;

class NcclPlan final : public cuda::GpuPlan {
 public:
  NcclPlan(cuda::GpuTeam& team, Comm& comm, const Script& laid_out, int own_number)
      : GpuPlan(laid_out, own_number), team_(team), comm_(comm), rounds_(script, comm.rank()) {
    // The watchdog learns that a group is over from the kernel after it.
    if (rounds_.list.empty() || !rounds_.list.back().sends.empty()) rounds_.list.emplace_back();
  }

  void install() override {
    team_.drain(comm_.rank());
    allocate();
    meet_threads();
    connect();
    meet_threads();
  }

  void run(int rank, const Call& call) override {
    const cuda::GpuTeam::Seat& seat = team_.seat(rank);
    const bool is_capturing = seat.gpu.is_capturing(seat.stream);
    if (is_capturing) is_captured = true;
    meet_threads();
    seat.queue->add(seat.stream, is_capturing, [&] { queue(call, seat.stream); });
    meet_threads();
  }

 private:
  static constexpr int stripes = 32;

  /// A thread could wait, in cudaFree, for another's kernel that waits for its own.
  void meet_threads() {
    if (team_.host().pool() != nullptr) team_.barrier(comm_.rank());
  }

  void allocate() {
    constexpr std::int64_t most_slice_bytes = 64 << 10;  // so a chunk moves 2 MiB at once
    const cuda::Gpu gpu = comm_.gpu();
    Dimensions dimensions = script.dimensions;
    dimensions.slice_bytes = std::min(rounds_.slice_bytes(stripes), most_slice_bytes);
    launch_.job = make_job(gpu, dimensions, stripes, team_.alarm());

    OffsetAllocator workspace;
    launch_.rank = script.ranks[comm_.rank()];
    workspace.place(launch_.rank, dimensions.slice_bytes);
    launch_.workspace_bytes = workspace.bytes();

    OffsetAllocator slab;
    const std::int64_t tallies_at = slab.take(stripes * sizeof(cuda::RoundTally));
    const std::int64_t workspace_at = slab.take(stripes * workspace.bytes());
    const std::int64_t staging_at = slab.take(
        Staging{.slice_bytes = dimensions.slice_bytes, .stripes = stripes}.offset(rounds_.end));
    std::byte* base = memory_.emplace_back(gpu.allocate_zeros(slab.bytes())).get();
    launch_.tallies = reinterpret_cast<cuda::RoundTally*>(base + tallies_at);
    launch_.workspace = base + workspace_at;
    launch_.staging.base = base + staging_at;

    std::vector<RoundStep> steps;
    for (const Round& round : rounds_.list)
      steps.insert(steps.end(), round.steps.begin(), round.steps.end());
    launch_.steps = gpu.upload(steps, memory_);
    gpu.finish();
  }

  /// NCCL allocates at the first message between two ranks, which a call must not do.
  void connect() {
    std::set<int> receivers;
    std::set<int> senders;
    for (const Round& round : rounds_.list) {
      for (const Post& post : round.sends) receivers.insert(post.peer);
      for (const Post& post : round.receives) senders.insert(post.peer);
    }
    std::byte* next = launch_.staging.base;
    comm_.group([&](Handle handle) {
      for (const int peer : receivers) send(handle, {next++, 1}, peer, comm_.own_stream());
      for (const int peer : senders) receive(handle, {next++, 1}, peer, comm_.own_stream());
    });
    const auto start = std::chrono::steady_clock::now();
    while (!comm_.gpu().is_idle(comm_.own_stream())) {
      comm_.poll();
      team_.host().look_around(comm_.rank());
      if (std::chrono::steady_clock::now() - start > team_.options().timeout)
        throw EnvironmentError(
            fmt::format("timed out after {:g} s: rank {} waits for NCCL to reach its peers",
                        team_.options().timeout.count(), comm_.rank()));
      std::this_thread::yield();
    }
  }

  /// Any of a group's messages may be the late one. This names the first.
  cuda::Word stall_of(const Round& round) const {
    if (!round.receives.empty())
      return cuda::Stall{number, round.receives[0].command, Wait::message}.pack();
    return round.sends.empty() ? 0 : cuda::Stall{number, round.sends[0].command, Wait::slot}.pack();
  }

  /// Up to its last piece that is not empty.
  std::span<std::byte> message(const RoundLaunch& launch, Pass pass, const Post& post) const {
    const Command& command = script.commands[post.command];
    std::byte* first = launch.staging.piece(post.berth, command.count, 0);
    std::byte* end = first;
    for (int stripe = 0; stripe < stripes && pass.exists() && pass.bytes(command) > 0; ++stripe) {
      std::byte* piece = launch.staging.piece(post.berth, command.count, stripe);
      end =
          pass.side_by_side(piece + Staging::header_bytes)[command.count - 1] + pass.bytes(command);
      pass.advance();
    }
    return {first, end};
  }

  void exchange(const RoundLaunch& launch, const Pass& pass, const Round& round, Stream stream) {
    const auto post_all = [&](Handle handle) {
      for (const Post& post : round.sends)
        if (const std::span bytes = message(launch, pass, post); !bytes.empty())
          send(handle, bytes, post.peer, stream);
      for (const Post& post : round.receives)
        if (const std::span bytes = message(launch, pass, post); !bytes.empty())
          receive(handle, bytes, post.peer, stream);
    };
    comm_.group(std::cref(post_all));
  }

  void queue(const Call& call, Stream stream) {
    RoundLaunch launch = launch_;
    launch.job = cut(launch.job, call);
    const cuda::Job& job = launch.job;
    launch.staging.slice_bytes = job.dimensions.slice_bytes;
    launch.staging.stripes = stripes;
    for (Pass pass(job.dimensions, script.box_tables(), launch.rank, job.call, nullptr);
         pass.exists(); pass.advance(stripes)) {
      launch.offset = pass.offset();
      launch.steps = launch_.steps;
      const int blocks = busy_stripes(job, pass.offset());
      for (const Round& round : rounds_.list) {
        launch.step_count = length(round.steps);
        launch.is_first = &round == &rounds_.list.front();
        launch.is_last = &round == &rounds_.list.back();
        launch.awaited = stall_of(round);
        comm_.gpu().launch(cuda::Kernel::round, blocks, cuda::most_lanes, &launch, stream);
        if (launch.awaited != 0) exchange(launch, pass, round, stream);
        launch.steps += launch.step_count;
      }
    }
  }

  cuda::GpuTeam& team_;
  Comm& comm_;
  Rounds rounds_;
  RoundLaunch launch_;
};

}  // namespace

std::unique_ptr<cuda::GpuPlan> make_nccl_plan(cuda::GpuTeam& team, Comm& comm, const Script& script,
                                              int number) {
  return std::make_unique<NcclPlan>(team, comm, script, number);
}

}  // namespace tutti::nccl
