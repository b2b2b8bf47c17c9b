// Implements the standard collectives and Communicator::choice: selects a schedule from a call's
// arguments, loads it at its first use, and runs it.
#include <tutti/dsl/support/enumerator.h>
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/comm/impl.h>

#include <fmt/core.h>

namespace tutti {
namespace {

inline AlgorithmSelector::Query make_query(int rank, int ranks, CollectiveKind kind,
                                           const Input& input, const Output& output,
                                           const CallOptions& options) {
  const bool is_rooted = has_root(kind);
  if (kind >= CollectiveKind::custom)
    throw UsageError(
        fmt::format("rank {}: {} is not a standard collective", rank,
                    name(checked_enumerator(kind, collective_kind_names, "CollectiveKind"))),
        "load its schedule, and call run");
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

void Communicator::Impl::call(CollectiveKind kind, const Input& input, const Output& output,
                              const CallOptions& call_options) {
  const AlgorithmSelector::Query query = make_query(rank, ranks, kind, input, output, call_options);
  AlgorithmSelector::Candidate& candidate = selector.find(query);
  if (!candidate.is_prepared)
    prepare(candidate, query, spreads_from_root(kind) ? output.type : input.type, call_options.op);
  run(*candidate.plan, input, output, {.op = call_options.op});
}

void Communicator::Impl::prepare(AlgorithmSelector::Candidate& candidate,
                                 const AlgorithmSelector::Query& query, DataType type, Op op) {
  if (!candidate.plan) {
    // Run a barrier that compares the ranks' calls before loading. If the calls differ, the error
    // then describes them. Without it, the error would say only that the ranks load different
    // schedules.
    check_type(rank, type);  // `run` checks the reduction.
    const Parts parts = standard_parts(query.kind, ranks);
    run_api_call(
        {.kind = CallRecord::pack({ApiCall::collective, query.kind, query.in_place, query.root}),
         .type = static_cast<std::uint64_t>(type),
         .op = static_cast<std::uint64_t>(op),
         .count = query.bytes / size_of(type) / std::max(parts.input, parts.output)},
        [&] { bootstrap->barrier(); });
    candidate.plan = load(candidate.request);
  }
  candidate.is_prepared = true;
  if (rank != 0 || !log_.is_enabled()) return;
  const AlgorithmChoice choice = selector.explain(query, /*has_unregistered_buffer=*/false);
  const AlgorithmChoice other = selector.explain(query, /*has_unregistered_buffer=*/true);
  log_.info(fmt::format(
      "{}{} of {}, {}, runs {}{}: {}", name(query.kind),
      has_root(query.kind) ? fmt::format(" with root {}", query.root) : "",
      format_size(query.bytes), query.in_place ? "in place" : "out of place", choice.schedule,
      other.schedule == choice.schedule ? ""
                                        : ", or " + other.schedule + " on unregistered buffers",
      choice.reason));
}

AlgorithmChoice Communicator::choice(CollectiveKind kind, const Input& input, const Output& output,
                                     const CallOptions& options) const {
  impl_->drain_async_calls();
  const auto is_unregistered = [&](const Input& buffer) {
    return buffer.count > 0 &&
           impl_->context->is_unregistered(buffer.data, buffer.count * size_of(buffer.type));
  };
  return impl_->selector.explain(make_query(rank(), ranks(), kind, input, output, options),
                                 is_unregistered(input) || is_unregistered(output));
}

}  // namespace tutti
