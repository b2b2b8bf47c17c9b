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

inline AlgorithmSelector::Query query_of(int rank, int ranks, CollectiveKind kind,
                                         const Input& input, const Output& output,
                                         const CallOptions& options) {
  const bool is_rooted = has_root(kind);
  if (is_rooted && (options.root < 0 || options.root >= ranks))
    throw UsageError(fmt::format("rank {}: root {} is not one of the ranks 0 to {}", rank,
                                 options.root, ranks - 1));
  // Of the buffer that every rank has.
  const DataType type = spreads_from_root(kind) ? output.type : input.type;
  const std::int64_t given = spreads_from_root(kind) ? output.count : input.count;
  const bool is_one_part = kind == CollectiveKind::allgather || kind == CollectiveKind::gather ||
                           kind == CollectiveKind::scatter;
  // A count that is out of these bounds is refused once there is a plan.
  const std::int64_t count = std::clamp<std::int64_t>(given, 0, std::int64_t{1} << 44);
  return {.kind = kind,
          .root = is_rooted ? options.root : 0,
          .in_place = options.in_place.value_or(is_rooted ? kind == CollectiveKind::broadcast
                                                          : overlap(input, output)),
          .bytes = count * size_of(type) * (is_one_part ? ranks : 1)};
}

}  // namespace

void Communicator::call(CollectiveKind kind, const Input& input, const Output& output,
                        const CallOptions& options) {
  Impl& impl = *impl_;
  impl.guard([&] {
    const int ranks = impl.ranks;
    const AlgorithmSelector::Query query = query_of(impl.rank, ranks, kind, input, output, options);
    AlgorithmSelector::Entry& entry = impl.selector.find(query);
    if (!entry.plan) {
      // Ranks that disagree must learn of that, and not of the different plans that it leads to.
      const DataType type = spreads_from_root(kind) ? output.type : input.type;
      const Parts parts = standard_parts(kind, ranks);
      impl.perform(
          {.kind = CallRecord::pack({ApiCall::collective, kind, query.in_place, query.root}),
           .type = static_cast<std::uint64_t>(type),
           .op = static_cast<std::uint64_t>(options.op),
           .count = query.bytes / size_of(type) / std::max(parts.input, parts.output)},
          [&] { impl.bootstrap->barrier(); });
      entry.plan = impl.load(entry.request);
    }
    impl.run(*entry.plan, input, output, {.op = options.op});
  });
}

AlgorithmChoice Communicator::choice(CollectiveKind kind, const Input& input, const Output& output,
                                     const CallOptions& options) const {
  const auto is_ordinary = [&](const Input& buffer) {
    return buffer.count > 0 &&
           impl_->context->is_ordinary_memory(buffer.data, buffer.count * size_of(buffer.type));
  };
  return impl_->selector.explain(query_of(rank(), ranks(), kind, input, output, options),
                                 is_ordinary(input) || is_ordinary(output));
}

}  // namespace tutti
