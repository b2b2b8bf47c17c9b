#include <tutti/runtime/bootstrap/message_bootstrap.h>
#include <tutti/runtime/cpu/reduce_copy.h>
#include <tutti/runtime/memory/heap.h>
#include <tutti/runtime/pass.h>
#include <tutti/runtime/rounds/executor.h>
#include <tutti/runtime/rounds/rounds.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

class RoundsExecutor final : public Executor {
 public:
  RoundsExecutor(const Script& script, MessageTeam& team)
      : script_(script), team_(team), rounds_(script, team.rank()), dimensions_(script.dimensions) {
    dimensions_.slice_bytes = rounds_.slice_bytes(1);
    workspace_ = cpu::allocate_zeros(offset_of(rounds_.end));
  }

  void run(int rank, const Call& call) override {
    const cpu::Mover mover(call.type, call.op, cpu::best_instruction_set());
    for (Pass pass(dimensions_, script_.box_tables(), script_.ranks[rank], call, workspace_.get());
         pass.exists(); pass.advance()) {
      if (pass.staged()) pass.stage_input(mover, 0, 1);
      for (const Round& round : rounds_.list) {
        for (const auto& [step, number, received, sent] : round.steps) {
          pass.for_each_transfer(
              pass.flow(step, pass.workspace(offset_of(received)), pass.workspace(offset_of(sent))),
              [&](const Transfer& transfer) { mover.move(transfer, /*streams=*/false); });
        }
        exchange(pass, round);
      }
      if (pass.needs_finish()) pass.finish(mover, script_.contributions.data(), 0, 1);
    }
  }

 private:
  /// Staging follows the script's own workspace.
  std::int64_t offset_of(Berth berth) const {
    return script_.workspace_bytes + berth.chunks * dimensions_.slice_bytes;
  }

  void address(const Pass& pass, const std::vector<Post>& posts,
               std::vector<Transport::Message>& messages) const {
    messages.clear();
    for (const auto& [command, peer, berth] : posts) {
      const Command& step = script_.commands[command];
      const Range chunks = pass.workspace(offset_of(berth));
      if (const std::int64_t bytes = pass.bytes(step); bytes > 0)
        messages.push_back({peer, {chunks[0], chunks[step.count - 1] + bytes}});
    }
  }

  void exchange(const Pass& pass, const Round& round) {
    address(pass, round.sends, sends_);
    address(pass, round.receives, receives_);
    const Seconds timeout = team_.options().timeout;
    const std::optional<int> peer = team_.exchange(sends_, receives_, workspace_, timeout);
    if (!peer) return;
    const auto awaited = std::ranges::find(round.receives, *peer, &Post::peer);
    Diagnostic wait =
        awaited != round.receives.end()
            ? script_.describe_wait(awaited->command, Wait::message, *peer)
            : script_.describe_wait(std::ranges::find(round.sends, *peer, &Post::peer)->command,
                                    Wait::slot, *peer);
    wait.message = fmt::format("timed out after {:g} s: {}", timeout.count(), wait.message);
    throw EnvironmentError(wait);
  }

  const Script& script_;
  MessageTeam& team_;
  Rounds rounds_;
  Dimensions dimensions_;
  std::shared_ptr<std::byte> workspace_;
  std::vector<Transport::Message> sends_;
  std::vector<Transport::Message> receives_;
};

}  // namespace

std::unique_ptr<Executor> make_rounds_executor(const Script& script, MessageTeam& team) {
  return std::make_unique<RoundsExecutor>(script, team);
}

}  // namespace tutti
