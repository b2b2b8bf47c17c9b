// The collective calls: from their arguments to a schedule.
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

namespace tutti {
namespace {

bool overlap(const Input& input, const Output& output) {
  const auto in = reinterpret_cast<std::uintptr_t>(input.data);
  const auto out = reinterpret_cast<std::uintptr_t>(output.data);
  const std::uintptr_t size = size_of(input.type);
  return input.count > 0 && in < out + output.count * size && out < in + input.count * size;
}

inline AlgorithmSelector::Query need_of(int rank, int ranks, Pattern pattern, const Input& input,
                                        const Output& output, const CallOptions& options) {
  const bool is_rooted = has_root(pattern);
  if (is_rooted && (options.root < 0 || options.root >= ranks))
    throw UsageError(fmt::format("rank {}: root {} is not one of the ranks 0 to {}", rank,
                                 options.root, ranks - 1));
  // Of the buffer that every rank has.
  const DataType type = spreads_from_root(pattern) ? output.type : input.type;
  const std::int64_t given = spreads_from_root(pattern) ? output.count : input.count;
  const bool is_one_part =
      pattern == Pattern::allgather || pattern == Pattern::gather || pattern == Pattern::scatter;
  // A count that is out of these bounds is refused once there is a plan.
  const std::int64_t count = std::clamp<std::int64_t>(given, 0, std::int64_t{1} << 44);
  return {.pattern = pattern,
          .root = is_rooted ? options.root : 0,
          .in_place = options.in_place.value_or(is_rooted ? pattern == Pattern::broadcast
                                                          : overlap(input, output)),
          .bytes = count * size_of(type) * (is_one_part ? ranks : 1)};
}

}  // namespace

void Communicator::call(Pattern pattern, const Input& input, const Output& output,
                        const CallOptions& options) {
  Impl& member = *impl_;
  member.guard([&] {
    const int ranks = member.team->ranks();
    const AlgorithmSelector::Query need =
        need_of(member.rank, ranks, pattern, input, output, options);
    AlgorithmSelector::Entry& entry = member.selector.find(need);
    if (!entry.plan) {
      // Ranks that disagree must learn of that, and not of the different plans that it leads to.
      const DataType type = spreads_from_root(pattern) ? output.type : input.type;
      const Parts parts = standard_parts(pattern, ranks);
      member.perform(
          {.kind = CallRecord::pack({ApiCall::collective, pattern, need.in_place, need.root}),
           .type = static_cast<std::uint64_t>(type),
           .op = static_cast<std::uint64_t>(options.op),
           .count = need.bytes / size_of(type) / std::max(parts.input, parts.output)},
          [&] { member.team->barrier(member.rank); });
      entry.plan = member.load(entry.request);
    }
    member.run(*entry.plan, input, output, {.op = options.op});
  });
}

Choice Communicator::choice(Pattern pattern, const Input& input, const Output& output,
                            const CallOptions& options) const {
  return impl_->selector.explain(need_of(rank(), ranks(), pattern, input, output, options));
}

}  // namespace tutti
