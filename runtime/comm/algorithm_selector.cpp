#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/algorithm_selector.h>

#include <fmt/core.h>

#include <algorithm>

namespace tutti {
namespace {

struct Candidate {
  std::string_view name;
  std::int64_t most_bytes = INT64_MAX;
  Protocol protocol = Protocol::simple;
};

/// For ever larger calls. Where all pairs talk, a plan grows with the square of the ranks, and a
/// rank has a peer to poll for each.
std::vector<Candidate> programs_for(Pattern pattern, int ranks, Backend backend) {
  const bool are_few = ranks <= 32;
  switch (pattern) {
    case Pattern::allreduce:
      if (!are_few) return {{"allreduce_tree", 256 << 10}, {"allreduce_ring"}};
      // A ring needs no scratch, so a GPU's blocks do not meet between passes.
      return {{"allreduce_oneshot", (4 << 10) / std::max(ranks - 1, 4)},
              {"allreduce_allpairs", backend == Backend::cuda ? 4 << 20 : INT64_MAX},
              {"allreduce_ring"}};
    case Pattern::broadcast:
      return {{"broadcast_tree"}};
    case Pattern::reduce:
      return {{"reduce_tree"}};
    case Pattern::allgather:
      return {{are_few ? "allgather_direct" : "allgather_ring"}};
    case Pattern::reducescatter:
      return {{are_few ? "reducescatter_direct" : "reducescatter_ring"}};
    case Pattern::alltoall:
      return {{"alltoall_direct"}};
    case Pattern::gather:
      return {{"gather_direct"}};
    case Pattern::scatter:
      return {{"scatter_direct"}};
    case Pattern::custom:
      break;
  }
  throw UsageError("a custom collective has no call of its own", "load its schedule, and run that");
}

/// The same programs, under LL for small calls.
std::vector<Candidate> with_low_latency(const std::vector<Candidate>& programs) {
  constexpr std::int64_t most_bytes = 64 << 10;
  std::vector<Candidate> candidates;
  for (const Candidate& program : programs) {
    if (candidates.empty() || candidates.back().most_bytes < most_bytes)
      candidates.push_back({program.name, std::min(program.most_bytes, most_bytes), Protocol::ll});
    if (program.most_bytes > most_bytes) candidates.push_back(program);
  }
  return candidates;
}

std::string sizes_of(const AlgorithmSelector::Entry& entry) {
  if (entry.most_bytes == INT64_MAX)
    return entry.least_bytes == 0 ? "every size"
                                  : fmt::format("sizes from {}", format_size(entry.least_bytes));
  return fmt::format("sizes from {} to {}", format_size(entry.least_bytes),
                     format_size(entry.most_bytes));
}

std::string name_of(const VerifiedSchedule& loaded) {
  const Schedule& schedule = loaded.schedule();
  return schedule.file.empty() ? schedule.name.value_or("a schedule with no name") : schedule.file;
}

std::string why_not(const AlgorithmSelector::Entry& entry, const AlgorithmSelector::Query& need) {
  if (entry.root != need.root) return fmt::format("root {}", entry.root);
  if (entry.in_place != need.in_place)
    return entry.in_place ? "calls in place" : "calls out of place";
  return sizes_of(entry);
}

}  // namespace

AlgorithmSelector::Entry AlgorithmSelector::built_in(const Query& need) const {
  std::int64_t least = 0;
  std::vector<Candidate> candidates = programs_for(need.pattern, ranks_, backend_);
  if (backend_ == Backend::cuda) candidates = with_low_latency(candidates);
  for (const auto& [name, most, protocol] : candidates) {
    if (need.bytes <= most) {
      const auto root = has_root(need.pattern) ? std::optional(need.root) : std::nullopt;
      return {need.root,
              need.in_place,
              least,
              most,
              {PlanRequest::BuiltIn{name, root, protocol}, need.in_place}};
    }
    least = most + 1;
  }
  throw InternalError("no built-in program is for the largest sizes");
}

void AlgorithmSelector::add(const std::shared_ptr<Plan::State>& plan) {
  const Collective& collective = plan->script.collective;
  const Schedule& schedule = plan->script.source.schedule();
  if (schedule.pattern == Pattern::custom || schedule.boxes() != nullptr) return;
  // In rccl's gather and scatter, the sizes count one rank's part.
  const Parts parts = collective.most_parts();
  const std::int64_t scale =
      std::max(parts.input, parts.output) * collective.shape().chunks / schedule.chunks_per_loop;
  const auto scaled = [&](std::int64_t bytes) {
    return std::min(bytes, INT64_MAX / scale) * scale;
  };
  const std::int64_t most = schedule.max_bytes.value_or(0);

  std::vector<Entry>& entries = entries_[static_cast<int>(collective.pattern())];
  for (const bool in_place : {false, true}) {
    if (!schedule.allows(in_place)) continue;
    const Entry entry{.root = collective.shape().root,
                      .in_place = in_place,
                      .least_bytes = scaled(schedule.min_bytes.value_or(0)),
                      .most_bytes = most == 0 ? INT64_MAX : scaled(most),
                      .request = {plan->script.source, in_place},
                      .plan = in_place == collective.in_place() ? plan : nullptr};
    // What can never be chosen again is let go.
    std::erase_if(entries, [&](const Entry& old) {
      const auto covers = [&](std::int64_t bytes) {
        return entry.meets({collective.pattern(), old.root, old.in_place, bytes});
      };
      return covers(old.least_bytes) && covers(old.most_bytes);
    });
    entries.insert(entries.begin(), entry);
  }
}

Choice AlgorithmSelector::explain(const Query& need) const {
  std::string passed_over;
  for (const Entry& entry : entries_[static_cast<int>(need.pattern)]) {
    const auto* loaded = std::get_if<VerifiedSchedule>(&entry.request.what);
    if (loaded == nullptr) continue;
    if (entry.meets(need))
      return {name_of(*loaded), false,
              fmt::format("it was loaded for {}{}", sizes_of(entry), passed_over)};
    if (loaded->schedule().allows(need.in_place) == (entry.in_place == need.in_place))
      passed_over += fmt::format("; {} is for {}", name_of(*loaded), why_not(entry, need));
  }
  const Entry entry = built_in(need);
  return {std::string(std::get<PlanRequest::BuiltIn>(entry.request.what).program), true,
          fmt::format("it is built in for {} on {}{}", sizes_of(entry), counted(ranks_, "rank"),
                      passed_over)};
}

}  // namespace tutti
