#include <tutti/runtime/cpu/heap.h>
#include <tutti/runtime/cpu/interpreter.h>
#include <tutti/runtime/engine.h>

#include <cstring>

namespace tutti {
namespace cpu {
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

class CpuEngine final : public Engine {
 public:
  explicit CpuEngine(std::shared_ptr<Segment> segment) : segment_(std::move(segment)) {}

  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    return segment_ ? segment_->allocate(bytes) : allocate_buffer(bytes);
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  std::int64_t best_slice_bytes() const override { return 256 << 10; }

  std::unique_ptr<Executor> prepare(const Script& script, Group& group) override {
    return std::make_unique<CpuExecutor>(script, group);
  }

 private:
  std::shared_ptr<Segment> segment_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine(std::shared_ptr<Segment> segment) {
  return std::make_unique<cpu::CpuEngine>(std::move(segment));
}

}  // namespace tutti
