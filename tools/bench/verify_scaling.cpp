// Measures the time and memory of `tutti verify` as schedules grow tenfold, for four families of
// schedules.
//
//   build/verify_scaling [FOLDER]
//
// Each file is read and verified in a fresh process. Each time is the best of seven runs. The sizes
// alternate, so that a temporary slowdown of the machine affects them equally.
#include <tutti/compiler/compile.h>
#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/support/files.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/workload/timing.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <limits>

namespace tutti {
namespace {

/// A family of schedules, with about `steps_per_pair` steps for each pair of ranks.
struct ScheduleFamily {
  const char* name;
  int steps_per_pair;
  Schedule (*make)(int ranks);
};

Schedule fused_ring(int ranks) {
  return compile(find_program("allreduce_ring").record(full(ranks)), full(ranks)).schedule();
}

/// Returns an allreduce with many thread blocks, and a chain of dependencies on each rank.
Schedule all_pairs(int ranks) {
  const Program p(allreduce({.ranks = ranks, .chunks = ranks, .in_place = true}));
  for (int owner = 0; owner < ranks; ++owner) {
    for (int hop = 1; hop < ranks; ++hop)
      p.input().chunk((owner + hop) % ranks, owner).reduce({.into = owner});
    for (int hop = 1; hop < ranks; ++hop)
      p.input().chunk(owner, owner).send({.to = (owner + hop) % ranks});
  }
  return compile(p, full(ranks)).schedule();
}

/// Compiles `ring`, and removes the dependencies of the receives in each rank's last thread block.
/// In these rings, the messages already imply those dependencies.
Schedule without_receive_dependencies(const Program& ring) {
  Schedule schedule = compile(ring, full(ring.collective().ranks())).schedule();
  for (Gpu& gpu : schedule.gpus)
    for (Step& step : gpu.blocks.back().steps)
      if (receives(step.type)) step.after.reset();
  return schedule;
}

/// Returns a ring in which one thread block sends a chunk and another overwrites it. Only a path
/// around the whole ring orders the two accesses.
Schedule split_ring(int ranks) {
  const Program p(allreduce({.ranks = ranks, .chunks = ranks, .in_place = true}));
  for (int start = 0; start < ranks; ++start) {
    Chunk chunk = p.input().chunk(start, start);
    for (int hop = 1; hop < ranks; ++hop) chunk = chunk.reduce({.into = (start + hop) % ranks});
    for (int hop = ranks; hop < 2 * ranks - 1; ++hop)
      chunk = chunk.send({.to = (start + hop) % ranks, .channel = 1});
  }
  return without_receive_dependencies(p);
}

/// Returns the verifier's hard case: like `split_ring`, but each rank receives on one thread block
/// and sends on another. No receive is then fused with a send, so the race check must follow the
/// path around the ring one step at a time.
Schedule unfused_ring(int ranks) {
  const Program p(allreduce({.ranks = ranks, .chunks = ranks, .in_place = true}));
  for (int start = 0; start < ranks; ++start) {
    Chunk chunk = p.input().chunk(start, start);
    for (int hop = 1; hop < 2 * ranks - 1; ++hop) {
      const int next = (start + hop) % ranks;
      chunk = hop < ranks ? chunk.reduce({.into = next, .send_block = 0, .recv_block = 1})
                          : chunk.send({.to = next, .send_block = 0, .recv_block = 1});
    }
  }
  return without_receive_dependencies(p);
}

/// Runs `work` in a child process, which gives it a fresh heap. Returns the peak memory in MiB.
template <class Work>
double run_in_child(Work work) {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(work() ? 0 : 1);
  int status = 0;
  rusage usage{};
  if (child < 0 || ::wait4(child, &status, 0, &usage) != child || status != 0)
    throw EnvironmentError("a schedule could not be written, or did not verify");
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

struct Measurement {
  int steps = 0;
  int ranks = 0;
  std::string path{};
  double milliseconds = std::numeric_limits<double>::infinity();
  double memory = 0;
};

void measure(const ScheduleFamily& family, const std::filesystem::path& folder) {
  std::array sizes{Measurement{10'000}, Measurement{100'000}, Measurement{1'000'000}};
  for (Measurement& size : sizes) {
    size.ranks = static_cast<int>(std::lround(std::sqrt(size.steps / family.steps_per_pair)));
    size.path = folder / fmt::format("tutti-scaling-{}-{}.xml", ::getpid(), size.steps);
    run_in_child([&] {
      OutputFile file(size.path);
      write_xml(family.make(size.ranks), [&](std::string_view piece) { file.write(piece); });
      file.commit();
      return true;
    });
  }
  for (int run = 0; run < 7; ++run)
    for (Measurement& size : sizes) {
      const auto verify_file = [&] {
        size.memory = run_in_child([&] { return verify(read_xml(size.path)).ok(); });
      };
      size.milliseconds = std::min(size.milliseconds, microseconds_of(verify_file) / 1e3);
    }

  for (const Measurement* last = nullptr; const Measurement& size : sizes) {
    fmt::print("{:<13}{:>7}{:>10}{:>11.1f}{:>9.0f}", family.name, size.ranks, size.steps,
               size.milliseconds, size.memory);
    if (last != nullptr)
      fmt::print("{:>8.1f}x{:>8.1f}x", size.milliseconds / last->milliseconds,
                 size.memory / last->memory);
    fmt::print("\n");
    last = &size;
    std::filesystem::remove(size.path);
  }
}

}  // namespace
}  // namespace tutti

int main(int argc, char** argv) try {
  using namespace tutti;
  const std::filesystem::path folder = argc > 1 ? argv[1] : std::filesystem::temp_directory_path();
  fmt::print("{:<13}{:>7}{:>10}{:>11}{:>9}{:>9}{:>9}\n", "shape", "ranks", "steps", "ms", "MiB",
             "time", "memory");
  for (const ScheduleFamily& family : {ScheduleFamily{"fused ring", 2, fused_ring},
                                       {"all pairs", 4, all_pairs},
                                       {"split ring", 2, split_ring},
                                       {"unfused ring", 4, unfused_ring}})
    measure(family, folder);
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
