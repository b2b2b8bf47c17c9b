// Implements Communicator::processes, which starts the ranks as forked processes.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/comm/backends.h>
#include <tutti/runtime/common/backoff.h>

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <system_error>

namespace tutti {
namespace {

/// What the ranks report to the parent process. It is stored in the shared segment, after the
/// bootstrap's ControlBlock and RankStates.
struct RankExitState {
  std::atomic<int> finished;    // The ranks that have returned or thrown.
  std::atomic<bool> has_error;  // Set by the rank that writes `error`.
  PackedError error;            // The first exception that escaped from a rank.
};

[[noreturn]] void rank_process_main(const std::shared_ptr<ShmSegment>& segment, int rank,
                                    RankExitState& exit_state, const CommunicatorOptions& options,
                                    const std::function<void(Communicator&)>& body) {
  std::shared_ptr<ShmBootstrap> bootstrap;
  std::optional<Communicator> communicator;
  try {
    bootstrap = ShmBootstrap::join(segment, rank,
                                   {options.timeout, segment->handle().ranks <= usable_cores()});
    // `spread_over_gpus` may initialize CUDA, so it runs here and not in the parent. A forked child
    // cannot use CUDA if its parent has initialized it.
    body(communicator.emplace(make_communicator(bootstrap, spread_over_gpus(options))));
  } catch (...) {
    if (!exit_state.has_error.exchange(true))
      exit_state.error = PackedError(std::current_exception());
  }
  communicator.reset();
  bootstrap.reset();
  ++exit_state.finished;
  std::fflush(nullptr);
  // Skip the exit handlers and static destructors, which belong to the parent.
  ::_exit(0);
}

/// Returns whether a stopped child continues or ends within `timeout`. Does not reap it.
bool leaves_stopped_state(pid_t child, Seconds timeout) {
  for (const Backoff backoff; backoff.waited() < timeout; backoff.pause()) {
    siginfo_t change{};
    if (::waitid(P_PID, child, &change, WCONTINUED | WEXITED | WNOHANG | WNOWAIT) != 0 ||
        change.si_pid != 0)
      return true;
  }
  return false;
}

/// Waits for the child to exit. Returns how it ended abnormally, or an empty string if it exited
/// with status 0. Kills a child that stays stopped for longer than `timeout`.
std::string wait_for_child(pid_t child, Seconds timeout) {
  int status = 0;
  const auto wait = [&](int flags) {
    while (::waitpid(child, &status, flags) < 0)
      if (errno != EINTR) return void(status = 0);
  };
  for (wait(WUNTRACED); WIFSTOPPED(status); wait(WUNTRACED))
    if (!leaves_stopped_state(child, timeout)) {
      ::kill(child, SIGKILL);
      wait(0);
      return fmt::format("was stopped for more than {:g} s, so it was killed", timeout.count());
    }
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

  // Flush before forking. Otherwise each child would inherit the buffered output and write it
  // again.
  std::fflush(nullptr);
  const pid_t parent = ::getpid();
  std::vector<pid_t> children;
  std::string failure;
  while (length(children) < ranks && failure.empty()) {
    const pid_t child = ::fork();
    if (child == 0) {
      if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(1);
      rank_process_main(segment, length(children), exit_state, options, body);
    }
    if (child > 0) {
      children.push_back(child);
      continue;
    }
    failure = fmt::format("cannot start a process for rank {}: {}", children.size(),
                          std::generic_category().message(errno));
    for (const pid_t started : children) ::kill(started, SIGKILL);
  }
  for (int rank = 0; rank < length(children); ++rank)
    if (const std::string abnormal_exit = wait_for_child(children[rank], options.timeout);
        !abnormal_exit.empty() && failure.empty())
      failure = fmt::format("rank {} {}", rank, abnormal_exit);
  // If SIGCHLD is ignored, waitpid gives no status, so check the count of finished ranks too.
  if (failure.empty() && exit_state.finished < ranks)
    failure = "a rank's process exited before the rank had finished";
  if (!failure.empty()) throw EnvironmentError(failure);
  exit_state.error.throw_if_error();
}

}  // namespace tutti
