// Starts ranks as forked processes.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/team/gpus.h>
#include <tutti/runtime/team/shared_team.h>

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <system_error>

namespace tutti {
namespace {

/// How the ranks have ended. It follows the board.
struct Obituary {
  std::atomic<int> finished;
  std::atomic<bool> is_claimed;
  PackedError error;  // the first to leave a rank
};

[[noreturn]] void be_rank(const std::shared_ptr<Segment>& segment, int rank, Obituary& obituary,
                          const CommunicatorOptions& options,
                          const std::function<void(Communicator&)>& body) {
  std::optional<Communicator> communicator;
  try {
    const std::shared_ptr<Team> host =
        join_segment(segment, rank, options, segment->ticket().ranks <= usable_cores());
    // Only now, since CUDA does not survive a fork.
    body(communicator.emplace(with_backend(host, rank, spread_over_gpus(options)), rank));
  } catch (...) {
    if (!obituary.is_claimed.exchange(true)) obituary.error = PackedError(std::current_exception());
  }
  communicator.reset();
  ++obituary.finished;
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
  check_options(ranks, options);
  require_no_mpi(options);
  const auto segment = std::make_shared<Segment>(ranks, Board::bytes_for(ranks) + sizeof(Obituary),
                                                 options.shared_bytes);
  auto& obituary = *reinterpret_cast<Obituary*>(segment->board().get() + Board::bytes_for(ranks));

  std::fflush(nullptr);  // or each child would write it again
  const pid_t parent = ::getpid();
  std::vector<pid_t> children;
  std::string fault;
  while (length(children) < ranks && fault.empty()) {
    const pid_t child = ::fork();
    if (child == 0) {
      if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) ::_exit(1);
      be_rank(segment, length(children), obituary, options, body);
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
  if (fault.empty() && obituary.finished < ranks) fault = "a rank ended before it was done";
  if (!fault.empty()) throw EnvironmentError(fault);
  obituary.error.raise();
}

}  // namespace tutti
