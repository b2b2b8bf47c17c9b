#include <tutti/dsl/support/text.h>
#include <tutti/runtime/cpu/interpreter.h>
#include <tutti/runtime/engine.h>

#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

namespace tutti {
namespace cpu {
namespace {

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes, std::size_t alignment) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, alignment, std::max<std::size_t>(bytes, 1)) != 0)
    throw EnvironmentError(fmt::format("cannot allocate {} bytes of memory", bytes));
  return {static_cast<std::byte*>(memory), std::free};
}

class CpuExecutor final : public Executor {
 public:
  // Most of the workspace is never touched, so it has small pages.
  CpuExecutor(const Script& script, ThreadGroup& group)
      : workspace_(allocate_aligned(script.workspace_bytes, alignof(Envelope))),
        shared_{.script = script,
                .group = group,
                .loans = Loans(script),
                .fifos = std::vector<Fifo>(script.connections.size()),
                .workspace = workspace_.get(),
                .instruction_set = best_instruction_set()} {
    interpreters_.reserve(script.ranks.size());
    for (int rank = 0; rank < length(script.ranks); ++rank)
      interpreters_.emplace_back(shared_, rank);
  }

  void run(int rank, const Call& call) override { interpreters_[rank].run(call); }

 private:
  std::shared_ptr<std::byte> workspace_;
  Shared shared_;
  std::vector<Interpreter> interpreters_;
};

class CpuEngine final : public Engine {
 public:
  std::shared_ptr<std::byte> allocate(std::size_t bytes) override {
    constexpr std::size_t huge_page = 2 << 20;
    if (bytes < huge_page) return allocate_aligned(bytes, alignof(Envelope));
    std::shared_ptr<std::byte> memory = allocate_aligned(bytes, huge_page);
    ::madvise(memory.get(), bytes, MADV_HUGEPAGE);  // a hint: it may fail
    return memory;
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  std::int64_t best_slice_bytes() const override { return 256 << 10; }

  std::unique_ptr<Executor> prepare(const Script& script, ThreadGroup& group) override {
    return std::make_unique<CpuExecutor>(script, group);
  }
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Engine> make_cpu_engine() { return std::make_unique<cpu::CpuEngine>(); }

}  // namespace tutti
