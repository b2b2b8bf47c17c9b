#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/bench_report.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace tutti::cli {
namespace {

/// Returns busbw / algbw as nccl-tests defines it: the multiple of the buffer size that crosses
/// each rank's links.
double bus_factor(const Collective& collective) {
  const CollectiveKind kind = collective.kind();
  const double remote_fraction = 1 - 1.0 / collective.ranks();
  if (kind == CollectiveKind::allreduce) return 2 * remote_fraction;
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::reduce ||
                 kind == CollectiveKind::custom
             ? 1
             : remote_fraction;
}

}  // namespace

void print_bench_header(const BenchSubject& subject, Backend backend,
                        std::optional<BaselineKind> against) {
  const Collective& collective = subject.collective;
  print_result(fmt::format(
      "# {} on {} ({}), {}\n"
      "#       size         count    type   redop    root        time    algbw    busbw  #wrong{}\n"
      "#        (B)    (elements)                                (us)   (GB/s)   (GB/s){}\n",
      subject.p2p ? std::string(name(*subject.p2p)) : to_string(collective),
      pluralize(collective.ranks(), "rank"), name(backend),
      collective.in_place() ? "in place" : "out of place",
      against ? fmt::format("{:>7} time   times", name(*against)) : "",
      against ? "                (us) as fast" : ""));
}

void print_bench_row(const BenchRow& row, const Collective& collective) {
  print_result(fmt::format(
      "{:>12}{:>14}{:>8}{:>8}{:>8}{:>12.2f}{:>9.2f}{:>9.2f}{:>8}{}\n", row.bytes,
      row.workload.part_count, name(row.workload.type), name(row.workload.op),
      has_root(collective.kind()) ? collective.config().root : -1, row.timing.microseconds,
      row.algbw(), row.algbw() * bus_factor(collective), row.timing.wrong.count,
      row.baseline ? fmt::format("{:>12.2f}{:>8.2f}", row.baseline->microseconds,
                                 row.baseline->microseconds / row.timing.microseconds)
                   : ""));
}

void print_speedup_summary(const std::vector<BenchRow>& rows) {
  double log_sum = 0;
  double min_ratio = HUGE_VAL;
  for (const BenchRow& row : rows) {
    const double ratio = row.baseline.value_or(Timing{}).microseconds / row.timing.microseconds;
    log_sum += std::log(ratio);
    min_ratio = std::min(min_ratio, ratio);
  }
  print_result(fmt::format("# {:.2f} times as fast in the geometric mean, and {:.2f} at worst\n",
                           std::exp(log_sum / static_cast<double>(rows.size())), min_ratio));
}

Json to_json(const std::vector<BenchRow>& rows, const BenchSubject& subject, Backend backend) {
  const Collective& collective = subject.collective;
  Json list = Json::array();
  for (const BenchRow& row : rows) {
    Json& object = list.emplace_back(Json{{"bytes", row.bytes},
                                          {"part_count", row.workload.part_count},
                                          {"time_us", row.timing.microseconds},
                                          {"algbw", row.algbw()},
                                          {"busbw", row.algbw() * bus_factor(collective)},
                                          {"wrong", row.timing.wrong.count}});
    if (!row.schedule.empty()) object["schedule"] = row.schedule;
    if (row.baseline) object["peer_time_us"] = row.baseline->microseconds;
  }
  return {{"collective", subject.p2p ? name(*subject.p2p) : name(collective.kind())},
          {"ranks", collective.ranks()},
          {"in_place", collective.in_place()},
          {"backend", name(backend)},
          {"dtype", name(rows[0].workload.type)},
          {"op", name(rows[0].workload.op)},
          {"rows", list}};
}

}  // namespace tutti::cli
