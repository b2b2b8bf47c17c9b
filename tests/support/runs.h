// Runs schedules on each back end.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/data/rank_buffers.h>

#include <array>
#include <functional>
#include <string>
#include <vector>

namespace tutti::test {

struct Machine {
  const char* name;
  Backend backend = Backend::cpu;
  std::optional<std::int64_t> slice_bytes{};
  bool emulated = false;

  void threads(int ranks, const std::function<void(Communicator&)>& body) const;
};

inline constexpr Machine plain_cpu{.name = "cpu"};
/// Slices so small that every call has many passes, but large enough to be lent.
inline constexpr Machine cpu_in_slices{.name = "cpu, in slices", .slice_bytes = 4096};
inline constexpr Machine cpu_tiny_fifos{.name = "cpu, tiny FIFOs", .slice_bytes = 64};
inline constexpr Machine emulated_cuda{
    .name = "emulated cuda", .backend = Backend::cuda, .slice_bytes = 2048, .emulated = true};
inline constexpr Machine in_rounds{.name = "rounds", .backend = Backend::mpi, .slice_bytes = 2048};
inline constexpr Machine real_cuda{.name = "cuda", .backend = Backend::cuda};

/// Those that need no hardware.
inline constexpr std::array machines{plain_cpu, cpu_in_slices, cpu_tiny_fifos, emulated_cuda,
                                     in_rounds};

std::vector<Workload> every_type_and_op(std::int64_t count);

/// Runs each workload in turn on one plan, with seeded data. Returns the first wrong element, or
/// "".
std::string run_seeded(const VerifiedSchedule& schedule, const std::vector<Workload>& workloads,
                       const Machine& machine = plain_cpu, const LoadOptions& options = {});

}  // namespace tutti::test
