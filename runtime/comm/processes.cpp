// Starts ranks as forked processes.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/backends.h>

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <system_error>

namespace tutti {
namespace {

/// How the ranks have ended. It follows the control block.
struct RankExitState {
  std::atomic<int> finished;
  std::atomic<bool> is_claimed;
  PackedError error;  // the first to leave a rank
};

[[noreturn]] void rank_main(const std::shared_ptr<ShmSegment>& segment, int rank,
                            RankExitState& exit_state, const CommunicatorOptions& options,
                            const std::function<void(Communicator&)>& body) {
  std::shared_ptr<ShmBootstrap> bootstrap;
  std::optional<Communicator> communicator;
  try {
    bootstrap = ShmBootstrap::join(segment, rank,
                                   {options.timeout, segment->handle().ranks <= usable_cores()});
    // The GPUs are counted only now, since CUDA does not survive a fork.
    body(communicator.emplace(make_communicator(bootstrap, spread_over_gpus(options))));
  } catch (...) {
    if (!exit_state.is_claimed.exchange(true))
      exit_state.error = PackedError(std::current_exception());
  }
  communicator.reset();
  bootstrap.reset();
  ++exit_state.finished;
  std::fflush(nullptr);
  // All else that would run at an exit is the parent's.
  ::_exit(0);
}

/// How it ended, unless that was by returning or throwing.
std::string await(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (WIFSIGNALED(status)) return fmt::format("was killed by signal {}", WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

void Communicator::processes(int ranks, const std::function<void(Communicator&)>& body,
                             const CommunicatorOptions& options) {
  check_options_without_mpi(ranks, options);
  const auto segment = std::make_shared<ShmSegment>(
      ranks, ControlBlock::bytes_for(ranks) + sizeof(RankExitState), options.shared_bytes);
  auto& exit_state = *reinterpret_cast<RankExitState*>(segment->control_block().get() +
                                                       ControlBlock::bytes_for(ranks));

  std::fflush(nullptr);  // or each child would write it again
  const pid_t parent = ::getpid();
  std::vector<pid_t> children;
  std::string fault;
  while (length(children) < ranks && fault.empty()) {
    const pid_t child = ::fork();
    if (child == 0) {
      if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(1);
      rank_main(segment, length(children), exit_state, options, body);
    }
    if (child > 0) {
      children.push_back(child);
      continue;
    }
    fault = fmt::format("cannot start a process for rank {}: {}", children.size(),
                        std::generic_category().message(errno));
    for (const pid_t started : children) ::kill(started, SIGKILL);
  }
  for (int rank = 0; rank < length(children); ++rank)
    if (const std::string end = await(children[rank]); !end.empty() && fault.empty())
      fault = fmt::format("rank {} {}", rank, end);
  // Where SIGCHLD is ignored, there is no status to tell of it.
  if (fault.empty() && exit_state.finished < ranks) fault = "a rank ended before it was done";
  if (!fault.empty()) throw EnvironmentError(fault);
  exit_state.error.raise();
}

}  // namespace tutti
