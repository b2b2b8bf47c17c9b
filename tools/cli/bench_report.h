// The output of `tutti bench`: a table in the format of nccl-tests, or JSON.
#pragma once

#include <tutti/tools/cli/baseline_kind.h>
#include <tutti/tools/cli/bench_subject.h>
#include <tutti/tools/cli/console.h>
#include <tutti/tools/cli/timing_loop.h>

namespace tutti::cli {

/// One row of the table: a size and its measurements.
struct BenchRow {
  Workload workload;
  std::int64_t bytes = 0;  ///< Size of the larger buffer, or in an alltoallv its mean size.
  std::string schedule{};  ///< Set only if the communicator chose the schedule.
  Timing timing{};
  std::optional<Timing> baseline{};

  double algbw() const { return static_cast<double>(bytes) / timing.microseconds / 1e3; }
};

void print_bench_header(const BenchSubject& subject, Backend backend,
                        std::optional<BaselineKind> against);
void print_bench_row(const BenchRow& row, const Collective& collective);

/// Prints the geometric mean and the minimum of tutti's speedup over the baseline.
void print_speedup_summary(const std::vector<BenchRow>& rows);

Json to_json(const std::vector<BenchRow>& rows, const BenchSubject& subject, Backend backend);

}  // namespace tutti::cli
