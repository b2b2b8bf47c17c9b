#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/rounds/nccl/nccl_plan.h>
#include <tutti/runtime/rounds/nccl/nccl_team.h>
#include <tutti/runtime/transport/nccl_transport.h>

#include <algorithm>
#include <condition_variable>

namespace tutti {
namespace nccl {
namespace {

CommunicatorOptions on_nccl(CommunicatorOptions options) {
  options.backend = Backend::nccl;
  return options;
}

Communicator::Allgather allgather_of(Team& team, int rank) {
  return [&team, rank](std::span<const std::byte> own, std::span<std::byte> all) {
    team.allgather(rank, own, all, team.options().timeout);
  };
}

class NcclTeam : public cuda::GpuTeam {
 public:
  NcclTeam(std::shared_ptr<Team> host_team, const std::shared_ptr<Comm>& comm,
           const CommunicatorOptions& wishes)
      : GpuTeam(std::move(host_team), comm->rank(), {comm->gpu()}, on_nccl(wishes)),
        comm_(comm),
        watchdog_([this](const std::stop_token& token) { watch(token); }) {}

  void use_stream(int rank, Stream stream) final {
    if (stream == cudaStreamPerThread)
      throw UsageError(
          "NCCL launches from a thread of its own, so it cannot use cudaStreamPerThread");
    GpuTeam::use_stream(rank, stream);
  }

 protected:
  std::unique_ptr<cuda::GpuPlan> make_plan(const Script& script, int number) final {
    return make_nccl_plan(*this, *comm_, script, number);
  }

  void abort() final {
    GpuTeam::abort();
    comm_->abort();
  }

  std::string cause() const final {
    const std::scoped_lock lock(mutex_);
    return failure_.value_or(GpuTeam::cause());
  }

 private:
  /// NCCL's kernels have no deadline, and the caller may be waiting for them in a call to CUDA.
  void watch(const std::stop_token& token) {
    using Clock = std::chrono::steady_clock;
    const auto read = [](cuda::Word& word) { return std::atomic_ref(word).load(); };
    const Seconds nap = std::min(options().timeout / 4, Seconds(0.05));
    std::condition_variable_any sleeper;
    std::unique_lock lock(mutex_);
    std::array<cuda::Word, 2> last{};
    for (Clock::time_point since = Clock::now(); read(alarm()->abort) == 0;) {
      if (sleeper.wait_for(lock, token, nap, [&] { return token.stop_requested(); })) return;
      const std::array now{read(alarm()->awaited), read(alarm()->rounds)};
      if (now[0] == 0 || now != std::exchange(last, now)) since = Clock::now();
      try {
        comm_->poll();
      } catch (const Error& error) {
        failure_ = error.diagnostics()[0].message;
      }
      if (failure_ || Clock::now() - since > options().timeout) break;
    }
    std::atomic_ref(alarm()->own_stall).store(read(alarm()->awaited));
    NcclTeam::abort();
  }

  std::shared_ptr<Comm> comm_;
  mutable std::mutex mutex_;
  std::optional<std::string> failure_;
  std::jthread watchdog_;
};

/// Its ranks meet by NCCL too. That would make a call wait, so only the set-up does it: a call
/// relies on the signatures in its messages.
class LoneNcclTeam final : public NcclTeam {
 public:
  LoneNcclTeam(const std::shared_ptr<Comm>& comm, const CommunicatorOptions& wishes)
      : NcclTeam(std::make_shared<MessageTeam>(make_transport(comm), wishes), comm, wishes) {}

  void begin(int rank, const CallRecord& call) override {
    const bool moves_data = call.plan != 0;
    check_call(rank, /*is_capturable=*/moves_data);
    if (moves_data) return;
    drain(rank);
    host().begin(rank, call);
  }

  std::shared_ptr<Team> split(int rank, const std::vector<int>& members) override {
    const auto among_members = [&](std::span<const std::byte> own, std::span<std::byte> some) {
      std::vector<std::byte> all(own.size() * ranks());
      allgather(rank, own, all, options().timeout);
      for (auto to = some.begin(); const int member : members)
        to = std::copy_n(all.begin() + member * std::ssize(own), own.size(), to);
    };
    return join_nccl(static_cast<int>(std::ranges::find(members, rank) - members.begin()),
                     length(members), among_members, options_of(rank));
  }
};

}  // namespace

std::shared_ptr<Team> join(const std::shared_ptr<Team>& host, int rank,
                           const CommunicatorOptions& options) {
  const std::shared_ptr<Comm> comm =
      Comm::connect(rank, host->ranks(), allgather_of(*host, rank), options);
  std::shared_ptr<Team> team;
  cuda::together(*host, rank, [&] { team = std::make_shared<NcclTeam>(host, comm, options); });
  return team;
}

}  // namespace nccl

std::shared_ptr<Team> join_nccl(int rank, int ranks, const Communicator::Allgather& allgather,
                                const CommunicatorOptions& options) {
  return std::make_shared<nccl::LoneNcclTeam>(nccl::Comm::connect(rank, ranks, allgather, options),
                                              options);
}

Communicator Communicator::from_nccl(ncclComm* comm, const CommunicatorOptions& options) {
  const std::shared_ptr<nccl::Comm> callers = nccl::Comm::borrow(comm, options.timeout);
  CommunicatorOptions own = nccl::on_nccl(options);
  own.gpus = {callers->gpu().number()};
  MessageTeam introducer(nccl::make_transport(callers), own);
  const int rank = callers->rank();
  return {join_nccl(rank, callers->ranks(), nccl::allgather_of(introducer, rank), own), rank};
}

}  // namespace tutti
