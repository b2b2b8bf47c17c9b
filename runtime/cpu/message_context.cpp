// The mpi backend. It runs a plan on the host as rounds of messages (see transport/rounds.h), which
// a P2pEngine carries.
#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cpu/host_context.h>
#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/runtime/p2p/p2p_engine.h>
#include <tutti/runtime/transport/rounds.h>

#include <algorithm>

namespace tutti::cpu {
namespace {

class RoundExecutor final : public Executor {
 public:
  RoundExecutor(std::shared_ptr<const LoadedPlan> plan, int rank, P2pEngine& engine,
                const std::shared_ptr<void>& staging, std::int64_t slice_bytes)
      : plan_(std::move(plan)),
        engine_(engine),
        staging_(staging),
        slice_bytes_(slice_bytes),
        rounds_(make_rounds(*plan_, rank, /*is_mapped=*/[](int) { return false; })) {}

  void run(const CallArgs& call) override {
    const OpRunner runner(*plan_, call, instruction_set_);
    const Iterations iterations(runner.geometry(), slice_bytes_ / size_of(call.type));
    for (std::int64_t number = 0; iterations.contains(number); ++number)
      for (const Round& round : rounds_) run_round(round, runner, call, iterations[number]);
  }

 private:
  void run_round(const Round& round, const OpRunner& runner, const CallArgs& call,
                 const Iteration& iteration) {
    auto* staging = static_cast<std::byte*>(staging_.get());
    const std::int64_t slot_bytes = round_up(iteration.elements * size_of(call.type), vector_bytes);
    for (const PlanOp& op : round.ops)
      runner.run(
          op, iteration, [&](int) -> const Buffers& { return call.buffers; },
          [&](const Operand& slot, std::int64_t) { return staging + slot.index * slot_bytes; });

    transfers_.clear();
    const auto add = [&](const MessageDesc& message, bool is_send) {
      if (const std::int64_t bytes =
              message.bytes(runner.geometry(), iteration, call.type, slot_bytes))
        transfers_.push_back({.peer = message.peer,
                              .is_send = is_send,
                              .data = staging + message.offset * slot_bytes,
                              .header = {call.signature(), bytes},
                              .staging = &staging_});
    };
    for (const MessageDesc& message : round.sends) add(message, /*is_send=*/true);
    for (const MessageDesc& message : round.receives) add(message, /*is_send=*/false);
    engine_.run(transfers_, [&](const Transfer& blocked) {
      const std::vector<MessageDesc>& messages = blocked.is_send ? round.sends : round.receives;
      return plan_->describe(std::ranges::find(messages, blocked.peer, &MessageDesc::peer)->wait);
    });
  }

  std::shared_ptr<const LoadedPlan> plan_;
  P2pEngine& engine_;
  // A reference to the MessageContext's pointer, and not a copy, because a later load may replace
  // the pool with a larger one.
  const std::shared_ptr<void>& staging_;
  std::int64_t slice_bytes_;
  std::vector<Round> rounds_;
  std::vector<Transfer> transfers_;
  InstructionSet instruction_set_ = best_instruction_set();
};

class MessageContext final : public HostContext {
 public:
  MessageContext(MessageBootstrap& bootstrap, const CommunicatorOptions& options)
      : HostContext(bootstrap, options),
        rank_(bootstrap.rank()),
        slice_bytes_(options.slice_bytes.value_or(256 << 10)),
        max_staging_bytes_(options.staging_bytes.value_or(256 << 20)) {}

  Backend backend() const override { return Backend::mpi; }

  PlanSet lower(const PlanSource& source) const override {
    const auto plan =
        source.lower(host_lowering(AccessMode::staged, SyncMode::signals, Initiator::sender));
    require_staging(plan->summary().max_round_chunks * vector_bytes, max_staging_bytes_);
    return {.staged = plan};
  }

  std::unique_ptr<Executor> make_executor(const PlanSet& plans) override {
    const std::int64_t chunks = plans.staged->summary().max_round_chunks;
    const std::int64_t slice_bytes = fit_slice(slice_bytes_, max_staging_bytes_, chunks);
    if (chunks * slice_bytes > staging_bytes_) {
      staging_bytes_ = chunks * slice_bytes;
      staging_.reset();
      staging_ = allocate(staging_bytes_);
    }
    return std::make_unique<RoundExecutor>(plans.staged, rank_, engine(collective_traffic),
                                           staging_, slice_bytes);
  }

 private:
  int rank_;
  std::int64_t slice_bytes_;
  std::int64_t max_staging_bytes_;
  std::shared_ptr<void> staging_;
  std::int64_t staging_bytes_ = 0;
};

}  // namespace

std::unique_ptr<BackendContext> make_message_context(MessageBootstrap& bootstrap,
                                                     const CommunicatorOptions& options) {
  return std::make_unique<MessageContext>(bootstrap, options);
}

}  // namespace tutti::cpu
