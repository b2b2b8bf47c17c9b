#include <tutti/runtime/bootstrap/call_record.h>

#include <fmt/core.h>

namespace tutti {
namespace {

std::string describe(const CallRecord& call) {
  const auto [verb, collective, in_place, root] = call.unpack();
  const auto type = static_cast<DataType>(call.type);
  if (call.type == CallRecord::idle) return "a reshard";
  if (verb == ApiCall::reshard) return fmt::format("a reshard of {}", name(type));
  if (verb == ApiCall::exchange) return fmt::format("exchange of {} bytes", call.count);
  if (verb == ApiCall::load) return "load";
  if (verb != ApiCall::collective) return verb == ApiCall::split ? "split" : "barrier";
  return fmt::format("{}{} ({} of {} {} elements a part, {})", name(collective),
                     has_root(collective) ? fmt::format(" with root {}", root) : "",
                     op_names[call.op], call.count, name(type),
                     in_place ? "in place" : "out of place");
}

}  // namespace

UsageError disagreement(int rank, const CallRecord& its, int peer, const CallRecord& peers) {
  const std::string help = "all ranks must make the same calls, in the same order";
  const auto say = [&](int first, const CallRecord& a, int second, const CallRecord& b) {
    if (describe(a) != describe(b))
      return fmt::format("rank {} calls {}, but rank {} calls {}", first, describe(a), second,
                         describe(b));
    if (a.plan != b.plan)
      return fmt::format("ranks {} and {} call {} with different plans", first, second,
                         describe(a));
    return fmt::format("ranks {} and {} have made different calls", first, second);
  };
  return UsageError(rank < peer ? say(rank, its, peer, peers) : say(peer, peers, rank, its), help);
}

}  // namespace tutti
