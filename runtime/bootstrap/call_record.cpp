#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/common/opaque_type.h>

#include <fmt/core.h>

namespace tutti {

std::string describe_call(const CallRecord& call) {
  const auto [api_call, collective, in_place, root] = call.unpack();
  const auto type = static_cast<DataType>(call.type);
  if (call.type == CallRecord::idle) return "a reshard";
  if (api_call == ApiCall::reshard) return fmt::format("a reshard of {}", movable_type_name(type));
  if (api_call == ApiCall::exchange) return fmt::format("exchange of {} bytes", call.count);
  if (api_call == ApiCall::send || api_call == ApiCall::recv)
    return fmt::format("{} of {} {} elements {} rank {}", name(api_call), call.count,
                       movable_type_name(type), api_call == ApiCall::send ? "to" : "from", root);
  if (api_call == ApiCall::skip) return "a collective with invalid arguments";
  if (api_call != ApiCall::collective) return name(api_call);
  return fmt::format("{}{} ({} of {} {} elements per part, {})", name(collective),
                     has_root(collective) ? fmt::format(" with root {}", root) : "",
                     name(static_cast<Op>(call.op)), call.count, movable_type_name(type),
                     in_place ? "in place" : "out of place");
}

UsageError call_mismatch_error(int rank, const CallRecord& call, int peer,
                               const CallRecord& peer_call) {
  const std::string help = "all ranks must make the same calls, in the same order";
  const auto message_for = [&](int first, const CallRecord& a, int second, const CallRecord& b) {
    if (describe_call(a) != describe_call(b))
      return fmt::format("rank {} calls {}, but rank {} calls {}", first, describe_call(a), second,
                         describe_call(b));
    if (a.unpack().api_call == ApiCall::reducescatterv && a.count != b.count)
      return fmt::format("ranks {} and {} call reducescatterv with different counts", first,
                         second);
    if (a.plan != b.plan || (a.unpack().api_call == ApiCall::transfer && a.count != b.count))
      return fmt::format("ranks {} and {} call {} with different plans", first, second,
                         describe_call(a));
    return fmt::format("ranks {} and {} have made different calls", first, second);
  };
  return UsageError(rank < peer ? message_for(rank, call, peer, peer_call)
                                : message_for(peer, peer_call, rank, call),
                    help);
}

}  // namespace tutti
