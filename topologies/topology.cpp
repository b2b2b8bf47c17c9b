#include <tutti/dsl/error.h>
#include <tutti/dsl/limits.h>
#include <tutti/topologies/topology.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

std::pair<int, int> ends(const Link& link) { return {link.from, link.to}; }

}  // namespace

Topology::Topology(std::string name, int ranks, std::vector<Link> links)
    : name_(std::move(name)), ranks_(ranks), links_(std::move(links)) {
  if (ranks < 1 || ranks > limits::ranks)
    throw UsageError(fmt::format("topology {} must have 1 to {} ranks", name_, limits::ranks));
  for (const Link& link : links_)
    if (std::min(link.from, link.to) < 0 || std::max(link.from, link.to) >= ranks ||
        link.from == link.to)
      throw UsageError(fmt::format("topology {} has ranks 0 to {}, and cannot link {} to {}", name_,
                                   ranks - 1, link.from, link.to));
  std::ranges::sort(links_, {}, ends);
}

Topology Topology::complete(std::string name, int ranks, double bandwidth, double latency) {
  Topology topology(std::move(name), ranks, {});
  topology.every_link_ = {.bandwidth = bandwidth, .latency = latency};
  return topology;
}

std::optional<Link> Topology::link(int from, int to) const {
  if (from == to || std::min(from, to) < 0 || std::max(from, to) >= ranks_) return std::nullopt;
  if (every_link_) return Link{from, to, every_link_->bandwidth, every_link_->latency};
  const auto found = std::ranges::lower_bound(links_, std::pair(from, to), {}, ends);
  if (found == links_.end() || ends(*found) != std::pair(from, to)) return std::nullopt;
  return *found;
}

}  // namespace tutti
