// Implements Communicator::call and Communicator::choice: selects a schedule from a call's
// arguments, loads it at its first use, and runs it.
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

namespace tutti {
namespace {

bool buffers_overlap(const Input& input, const Output& output) {
  const auto in = reinterpret_cast<std::uintptr_t>(input.data);
  const auto out = reinterpret_cast<std::uintptr_t>(output.data);
  const std::uintptr_t size = size_of(input.type);
  return input.count > 0 && in < out + output.count * size && out < in + input.count * size;
}

inline AlgorithmSelector::Query make_query(int rank, int ranks, CollectiveKind kind,
                                           const Input& input, const Output& output,
                                           const CallOptions& options) {
  const bool is_rooted = has_root(kind);
  if (is_rooted && (options.root < 0 || options.root >= ranks))
    throw UsageError(fmt::format("rank {}: root {} is not one of the ranks 0 to {}", rank,
                                 options.root, ranks - 1));
  // Take the type and the count from the buffer that every rank has. In a broadcast or a scatter
  // that is the output, because only the root has an input.
  const DataType type = spreads_from_root(kind) ? output.type : input.type;
  const std::int64_t raw_count = spreads_from_root(kind) ? output.count : input.count;
  const bool is_one_part = kind == CollectiveKind::allgather || kind == CollectiveKind::gather ||
                           kind == CollectiveKind::scatter;
  // Clamp the count to avoid overflow. check_arguments reports an invalid count later.
  const std::int64_t count = std::clamp<std::int64_t>(raw_count, 0, std::int64_t{1} << 44);
  return {.kind = kind,
          .root = is_rooted ? options.root : 0,
          .in_place = options.in_place.value_or(is_rooted ? kind == CollectiveKind::broadcast
                                                          : buffers_overlap(input, output)),
          .bytes = count * size_of(type) * (is_one_part ? ranks : 1)};
}

}  // namespace

void Communicator::call(CollectiveKind kind, const Input& input, const Output& output,
                        const CallOptions& options) {
  Impl& impl = *impl_;
  impl.abort_on_error([&] {
    const int ranks = impl.ranks;
    const AlgorithmSelector::Query query =
        make_query(impl.rank, ranks, kind, input, output, options);
    AlgorithmSelector::Candidate& candidate = impl.selector.find(query);
    if (!candidate.plan) {
      // Run a barrier that compares the ranks' calls before loading. If the calls differ, the error
      // then describes them. Without it, the error would say only that the ranks load different
      // schedules.
      const DataType type = spreads_from_root(kind) ? output.type : input.type;
      check_reduction(impl.rank, type, Op::sum);  // Checks the type. `run` checks the reduction.
      const Parts parts = standard_parts(kind, ranks);
      impl.run_api_call(
          {.kind = CallRecord::pack({ApiCall::collective, kind, query.in_place, query.root}),
           .type = static_cast<std::uint64_t>(type),
           .op = static_cast<std::uint64_t>(options.op),
           .count = query.bytes / size_of(type) / std::max(parts.input, parts.output)},
          [&] { impl.bootstrap->barrier(); });
      candidate.plan = impl.load(candidate.request);
    }
    impl.run(*candidate.plan, input, output, {.op = options.op});
  });
}

AlgorithmChoice Communicator::choice(CollectiveKind kind, const Input& input, const Output& output,
                                     const CallOptions& options) const {
  const auto is_unregistered = [&](const Input& buffer) {
    return buffer.count > 0 &&
           impl_->context->is_unregistered(buffer.data, buffer.count * size_of(buffer.type));
  };
  return impl_->selector.explain(make_query(rank(), ranks(), kind, input, output, options),
                                 is_unregistered(input) || is_unregistered(output));
}

}  // namespace tutti
