#include <tutti/runtime/common/opaque_type.h>
#include <tutti/runtime/p2p/transfer.h>

#include <fmt/core.h>

namespace tutti {

void P2pTransport::throw_mismatch(const Transfer& receive, const MessageHeader& sent) const {
  const MessageHeader& own = receive.header;
  if (sent.signature != own.signature) throw bootstrap_.diagnose_mismatch(receive.peer);
  std::string call;
  if (own.signature != 0)
    if (const auto record = bootstrap_.log().find(bootstrap_.log().last()))
      call = fmt::format("in {}, ", describe_call(*record));
  throw UsageError(
      fmt::format("{}rank {} sends {} {} elements, but rank {} receives {} {} elements", call,
                  receive.peer, sent.count, movable_type_name(sent.type), bootstrap_.rank(),
                  own.count, movable_type_name(own.type)),
      "both ends of a message must have the same count and data type");
}

}  // namespace tutti
