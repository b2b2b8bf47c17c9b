// The mpi backend. It runs a plan on the host as rounds of messages (see transport/rounds.h) over a
// Transport.
#include <tutti/runtime/common/staging.h>
#include <tutti/runtime/cpu/host_context.h>
#include <tutti/runtime/cpu/op_runner.h>
#include <tutti/runtime/memory/heap.h>
#include <tutti/runtime/transport/rounds.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti::cpu {
namespace {

class RoundExecutor final : public Executor {
 public:
  RoundExecutor(std::shared_ptr<const LoadedPlan> plan, MessageBootstrap& bootstrap,
                const std::shared_ptr<std::byte>& staging, std::int64_t slice_bytes)
      : plan_(std::move(plan)),
        bootstrap_(bootstrap),
        staging_(staging),
        slice_bytes_(slice_bytes),
        rounds_(make_rounds(*plan_, bootstrap.rank())) {
    for (const Round& round : rounds_) {
      sends_.reserve(round.sends.size());
      receives_.reserve(round.receives.size());
    }
  }

  void run(const CallArgs& call) override {
    const OpRunner runner(*plan_, call, instruction_set_);
    const Iterations iterations(runner.geometry(), slice_bytes_ / size_of(call.type));
    for (std::int64_t number = 0; iterations.contains(number); ++number) {
      const Iteration iteration = iterations[number];
      const std::int64_t slot_bytes =
          round_up(iteration.elements * size_of(call.type), vector_bytes);
      const auto slot_address = [&](const Operand& slot, std::int64_t) {
        return staging_.get() + slot.index * slot_bytes;
      };
      const auto resolve_messages = [&](const std::vector<MessageDesc>& descs,
                                        std::vector<Transport::Message>& messages) {
        messages.clear();
        for (const MessageDesc& desc : descs)
          if (const std::size_t bytes =
                  desc.bytes(runner.geometry(), iteration, call.type, slot_bytes))
            messages.push_back({desc.peer, {staging_.get() + desc.offset * slot_bytes, bytes}});
      };
      for (const Round& round : rounds_) {
        for (const PlanOp& op : round.ops)
          runner.run(
              op, iteration, [&](int) -> const Buffers& { return call.buffers; }, slot_address);
        resolve_messages(round.sends, sends_);
        resolve_messages(round.receives, receives_);
        if (!sends_.empty() || !receives_.empty()) exchange(round);
      }
    }
  }

 private:
  void exchange(const Round& round) {
    const Seconds timeout = bootstrap_.timeout();
    const std::optional<int> peer = bootstrap_.exchange(sends_, receives_, staging_, timeout);
    if (!peer) return;
    auto pending = std::ranges::find(round.receives, *peer, &MessageDesc::peer);
    if (pending == round.receives.end())
      pending = std::ranges::find(round.sends, *peer, &MessageDesc::peer);
    Diagnostic wait = plan_->describe(pending->wait);
    wait.message = fmt::format("timed out after {:g} s: {}", timeout.count(), wait.message);
    throw EnvironmentError(wait);
  }

  std::shared_ptr<const LoadedPlan> plan_;
  MessageBootstrap& bootstrap_;
  // A reference to the MessageContext's pointer, and not a copy, because a later load may replace
  // the pool with a larger one.
  const std::shared_ptr<std::byte>& staging_;
  std::int64_t slice_bytes_;
  std::vector<Round> rounds_;
  std::vector<Transport::Message> sends_;
  std::vector<Transport::Message> receives_;
  InstructionSet instruction_set_ = best_instruction_set();
};

class MessageContext final : public HostContext {
 public:
  MessageContext(MessageBootstrap& bootstrap, const CommunicatorOptions& options)
      : HostContext(bootstrap, make_host_allocator()),
        bootstrap_(bootstrap),
        slice_bytes_(options.slice_bytes.value_or(256 << 10)),
        max_staging_bytes_(options.staging_bytes.value_or(256 << 20)) {}

  Backend backend() const override { return Backend::mpi; }

  PlanSet lower(const PlanSource& source) const override {
    const auto plan =
        source.lower(host_lowering(AccessMode::staged, SyncMode::signals, Initiator::sender));
    require_staging(round_staging_chunks(*plan) * vector_bytes, max_staging_bytes_);
    return {.staged = plan};
  }

  std::unique_ptr<Executor> make_executor(const PlanSet& plans) override {
    const std::int64_t chunks = round_staging_chunks(*plans.staged);
    const std::int64_t slice_bytes = fit_slice(slice_bytes_, max_staging_bytes_, chunks);
    if (chunks * slice_bytes > staging_bytes_) {
      staging_bytes_ = chunks * slice_bytes;
      staging_ = allocate_zeros(staging_bytes_);
    }
    return std::make_unique<RoundExecutor>(plans.staged, bootstrap_, staging_, slice_bytes);
  }

 private:
  MessageBootstrap& bootstrap_;
  std::int64_t slice_bytes_;
  std::int64_t max_staging_bytes_;
  std::shared_ptr<std::byte> staging_;
  std::int64_t staging_bytes_ = 0;
};

}  // namespace

std::unique_ptr<BackendContext> make_message_context(MessageBootstrap& bootstrap,
                                                     const CommunicatorOptions& options) {
  return std::make_unique<MessageContext>(bootstrap, options);
}

}  // namespace tutti::cpu
