// Networks are slow with small messages. So all that a node has for one rank of another node is
// first gathered on the local rank in the same seat, and then crosses in one message.
//
// With m nodes of g ranks: 2 hops. A rank sends m-1 messages over the network, in place of (m-1)g.
#include <tutti/programs/prelude.h>

using namespace tutti;

/// Gathers what `ranks` have for `to` on the gateway, and sends it on.
static void deliver(Program& p, const Buffer& outbox, const std::vector<int>& ranks, int gateway,
                    int to) {
  const Buffer parcels = p.scratch("parcels");
  for (std::size_t next = 0; next < ranks.size();) {
    // Ranks that follow each other fill one range of the output. Most nodes are one such run.
    const int first = ranks[next];
    const int start = parcels.size(gateway);
    int count = 0;
    for (; next < ranks.size() && ranks[next] == first + count; ++next, ++count)
      outbox.chunk(ranks[next], to).send({.to = gateway, .buffer = parcels, .index = append});
    parcels.chunk(gateway, start, {.count = count})
        .send({.to = to, .buffer = p.output(), .index = first});
  }
}

static Program alltoall_two_step(const Topology& topology, const Params& params) {
  const int n = topology.ranks();
  Program p(alltoall({.ranks = n, .in_place = params.in_place()}));

  // In place, what arrives would overwrite what has yet to leave.
  const Buffer outbox = params.in_place() ? p.scratch("outbox") : p.input();
  for (int rank = 0; rank < n; ++rank)
    p.input().chunk(rank, 0, {.count = n}).send({.to = rank, .buffer = outbox});

  for (const std::vector<int>& home : topology.nodes())
    for (const std::vector<int>& away : topology.nodes())
      for (std::size_t seat = 0; seat < away.size(); ++seat) {
        if (&away != &home)
          deliver(p, outbox, home, home[seat % home.size()], away[seat]);
        else
          for (const int from : home)
            outbox.chunk(from, away[seat])
                .send({.to = away[seat], .buffer = p.output(), .index = from});
      }
  return p;
}
TUTTI_PROGRAM(alltoall_two_step,
              "Alltoall that gathers within nodes, and crosses in large messages",
              in_place_parameter(false));
