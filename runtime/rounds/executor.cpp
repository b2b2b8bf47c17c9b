#include <tutti/compiler/verify/wiring.h>
#include <tutti/runtime/cpu/heap.h>
#include <tutti/runtime/cpu/kernels.h>
#include <tutti/runtime/pass.h>
#include <tutti/runtime/rounds/executor.h>
#include <tutti/runtime/rounds/message_team.h>

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace tutti {
namespace {

/// One end of a message.
struct Post {
  int command = 0;
  int peer = 0;
  std::int64_t at = 0;  ///< In the workspace.
};

struct Work {
  int command = 0;
  std::int64_t received_at = 0;
  std::int64_t sent_at = 0;
};

struct Round {
  std::vector<Work> steps;
  std::vector<Post> sends;  ///< These two are in the script's order of the sending steps.
  std::vector<Post> receives;
};

/// Each message has its own place in staging, so slices shrink until the busiest rank's fit.
Dimensions fit_staging(const Script& script) {
  constexpr std::int64_t budget = 256 << 20;
  const Wiring& wiring = script.source.wiring();
  std::vector<std::int64_t> chunks(script.ranks.size(), 1);
  for (int node = 0; node < length(wiring.nodes); ++node)
    for (const auto is_end : {sends, receives})
      if (is_end(wiring.step(node).type))
        chunks[wiring.block_of(node).rank] += wiring.step(node).count;
  Dimensions dimensions = script.dimensions;
  const std::int64_t most = budget / std::ranges::max(chunks) / chunk_alignment * chunk_alignment;
  dimensions.slice_bytes = std::clamp(most, chunk_alignment, dimensions.slice_bytes);
  return dimensions;
}

class RoundsExecutor final : public Executor {
 public:
  RoundsExecutor(const Script& script, MessageTeam& team)
      : script_(script),
        team_(team),
        dimensions_(fit_staging(script)),
        bytes_(script.workspace_bytes) {
    level();
    workspace_ = cpu::allocate_zeros(bytes_);
  }

  void run(int rank, const Call& call) override {
    const cpu::Mover mover(call.type, call.op, cpu::best_instruction_set());
    for (Pass pass(dimensions_, script_.box_tables(), script_.ranks[rank], call, workspace_.get());
         pass.exists(); pass.advance()) {
      if (pass.staged()) pass.stage_input(mover, 0, 1);
      for (const auto& [number, round] : rounds_) {
        for (const auto& [command, received_at, sent_at] : round.steps) {
          const Command& step = script_.commands[command];
          pass.for_each_transfer(
              step, pass.workspace(received_at),
              sends(step.type) ? pass.workspace(sent_at) : Range{},
              [&](const Transfer& transfer) { mover.move(transfer, /*streams=*/false); });
        }
        exchange(pass, round);
      }
      if (pass.needs_finish()) pass.finish(mover, script_.contributions.data(), 0, 1);
    }
  }

 private:
  void level() {
    const Wiring& wiring = script_.source.wiring();
    std::vector<int> levels(wiring.nodes.size());
    std::map<int, std::int64_t> inbox;  // by receiving step
    for (const int node : script_.order) {
      const Wiring::Node& links = wiring.nodes[node];
      for (const int earlier : {wiring.previous(node), links.after})
        if (earlier != none) levels[node] = std::max(levels[node], levels[earlier]);
      if (links.sender != none) levels[node] = std::max(levels[node], levels[links.sender] + 1);

      const int from = wiring.block_of(node).rank;
      const int to = links.receiver == none ? none : wiring.block_of(links.receiver).rank;
      if (wiring.step(node).type == StepType::nop || (from != team_.rank() && to != team_.rank()))
        continue;
      Round& round = rounds_[levels[node]];
      const std::int64_t at = bytes_;
      if (to != none) bytes_ += wiring.step(node).count * dimensions_.slice_bytes;
      if (to == team_.rank()) {
        round.receives.push_back({links.receiver, from, inbox[links.receiver] = at});
        continue;
      }
      round.steps.push_back({node, links.sender == none ? 0 : inbox.at(node), at});
      if (to != none) round.sends.push_back({node, to, at});
    }
  }

  void address(const Pass& pass, const std::vector<Post>& posts,
               std::vector<Transport::Message>& messages) const {
    messages.clear();
    for (const auto& [command, peer, at] : posts) {
      const Command& step = script_.commands[command];
      const Range chunks = pass.workspace(at);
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
  Dimensions dimensions_;
  std::int64_t bytes_;
  std::map<int, Round> rounds_;  // those in which this rank has a part
  std::shared_ptr<std::byte> workspace_;
  std::vector<Transport::Message> sends_;
  std::vector<Transport::Message> receives_;
};

}  // namespace

std::unique_ptr<Executor> make_rounds_executor(const Script& script, MessageTeam& team) {
  return std::make_unique<RoundsExecutor>(script, team);
}

}  // namespace tutti
