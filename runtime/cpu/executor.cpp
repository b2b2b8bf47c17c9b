#include <tutti/runtime/cpu/executor.h>
#include <tutti/runtime/cpu/interpreter.h>

namespace tutti::cpu {
namespace {

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Script& script, Group& group)
      : memory_(group.allocate_common(fifo_bytes(script) + script.workspace_bytes)),
        shared_{.script = script,
                .group = group,
                .loans = Loans(script),
                .fifos = reinterpret_cast<Fifo*>(memory_.get()),
                .workspace = memory_.get() + fifo_bytes(script),
                .instruction_set = best_instruction_set()} {
    const auto& processes = group.processes();
    first_rank_ = processes ? processes->rank : 0;
    const int ranks = processes ? 1 : group.ranks();
    interpreters_.reserve(ranks);
    while (length(interpreters_) < ranks)
      interpreters_.emplace_back(shared_, first_rank_ + length(interpreters_));
  }

  void run(int rank, const Call& call) override { interpreters_[rank - first_rank_].run(call); }

 private:
  static std::size_t fifo_bytes(const Script& script) {
    return script.connections.size() * sizeof(Fifo);
  }

  std::shared_ptr<std::byte> memory_;
  Shared shared_;
  int first_rank_ = 0;  // of those in this process
  std::vector<Interpreter> interpreters_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const Script& script, Group& group) {
  return std::make_unique<CpuExecutor>(script, group);
}

}  // namespace tutti::cpu
