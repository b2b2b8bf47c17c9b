#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/reports/estimate.h>
#include <tutti/topologies/bounds.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

Json or_null(std::optional<double> number) { return number ? Json(*number) : Json(); }

std::string format_against_bound(double algbw, std::optional<double> bound) {
  return format_bandwidth(algbw) +
         (bound ? fmt::format(", {:.1f}% of the bound", 100 * algbw / *bound) : "");
}

}  // namespace

std::optional<double> bound_algbw(const Topology& topology,
                                  const std::optional<Collective>& collective) {
  if (!collective || count_links(topology) > limits::links) return std::nullopt;
  const auto bound = find_bound(topology, collective->kind(),
                                has_root(collective->kind()) ? collective->config().root : 0);
  return bound ? std::optional(bound->algbw) : std::nullopt;
}

std::int64_t count_links(const Topology& topology) {
  std::int64_t links = std::ssize(topology.desc().links);
  if (topology.desc().all_pairs)
    for (const std::vector<int>& node : topology.nodes())
      links += std::ssize(node) * (std::ssize(node) - 1);
  return links;
}

std::string describe(const Estimate& estimate) {
  const auto& [bytes, time, link_algbw, bound] = estimate;
  std::string text =
      fmt::format("  predicted   {} at {}: algbw {}", format_time(time), format_size(bytes),
                  format_against_bound(algbw(bytes, time), bound));
  if (link_algbw) text += "\n  link loads  allow " + format_against_bound(*link_algbw, bound);
  if (bound) text += "\n  bound       " + format_bandwidth(*bound);
  return text;
}

Json to_json(const Estimate& estimate) {
  return {{"bytes", estimate.bytes},
          {"time_us", estimate.time},
          {"algbw", algbw(estimate.bytes, estimate.time)},
          {"link_algbw", or_null(estimate.link_algbw)},
          {"bound_algbw", or_null(estimate.bound)}};
}

std::string format_time(double microseconds) {
  if (microseconds < 1e3) return fmt::format("{:.1f} us", microseconds);
  if (microseconds < 1e6) return fmt::format("{:.2f} ms", microseconds / 1e3);
  return fmt::format("{:.2f} s", microseconds / 1e6);
}

std::string format_bandwidth(double bandwidth) {
  return bandwidth < 1e3 ? fmt::format("{:.4g} GB/s", bandwidth)
                         : fmt::format("{:.0f} GB/s", bandwidth);
}

}  // namespace tutti::cli
