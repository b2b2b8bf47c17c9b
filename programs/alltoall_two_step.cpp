// Two-step alltoall, for networks that are slow with small messages. All data from one node for a
// rank of another node is first gathered on a gateway, which is the sending node's rank with the
// same local index as the receiver. The gateway sends the data over the network as one message.
//
// With m nodes of g ranks: 2 hops. A rank sends m-1 messages over the network, instead of (m-1)g.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Gathers the parts that `ranks` have for rank `to` on `gateway`, and forwards them to `to`.
static void send_through_gateway(Program& p, const Buffer& source, const std::vector<int>& ranks,
                                 int gateway, int to) {
  const Buffer gathered = p.scratch("gathered");
  for (std::size_t next = 0; next < ranks.size();) {
    // Consecutive ranks fill one range of the output, so they share a message. In most nodes, all
    // ranks are consecutive.
    const int first = ranks[next];
    const int start = gathered.size(gateway);
    int count = 0;
    for (; next < ranks.size() && ranks[next] == first + count; ++next, ++count)
      source.chunk(ranks[next], to).send({.to = gateway, .buffer = gathered, .index = append});
    gathered.chunk(gateway, start, {.count = count})
        .send({.to = to, .buffer = p.output(), .index = first});
  }
}

static Program alltoall_two_step(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  // Each part moves once, and again if it leaves its node or is copied first.
  std::int64_t moved = (params.in_place() ? 2LL : 1LL) * n * n;
  for (const std::vector<int>& node : topology.nodes())
    moved += std::ssize(node) * (n - std::ssize(node));
  require_size_within_limits(
      {.operations = n * (n + std::ssize(topology.nodes()) - 1), .moved_chunks = moved});
  Program p(alltoall({.ranks = n, .in_place = params.in_place()}));

  // In place, incoming parts would overwrite parts that are still unsent, so send from a copy.
  const Buffer source = params.in_place() ? p.scratch("input_copy") : p.input();
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = n}).send({.to = rank, .buffer = source});

  for (const std::vector<int>& source_node : topology.nodes())
    for (const std::vector<int>& target_node : topology.nodes())
      for (std::size_t local = 0; local < target_node.size(); ++local) {
        if (&target_node != &source_node)
          send_through_gateway(p, source, source_node, source_node[local % source_node.size()],
                               target_node[local]);
        else
          for (const int from : source_node)
            source.chunk(from, target_node[local])
                .send({.to = target_node[local], .buffer = p.output(), .index = from});
      }
  return p;
}
TUTTI_PROGRAM(alltoall_two_step, "Alltoall that batches messages between nodes",
              in_place_parameter(false));
