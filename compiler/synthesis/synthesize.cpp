#include <tutti/compiler/schedule/targets.h>
#include <tutti/compiler/synthesis/designer.h>
#include <tutti/compiler/synthesis/search.h>
#include <tutti/compiler/synthesis/synthesize.h>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tutti {
namespace {

using namespace synthesis;

Goal checked(const Goal& goal, const Topology& topology) {
  if (!can_synthesize(goal.kind))
    throw UsageError(
        fmt::format("there is no synthesis for {}", name(goal.kind)),
        "it makes allgather, reducescatter, allreduce, broadcast, reduce and alltoall");
  goal.check(topology);
  return goal;
}

/// Takes away what a design that did not fit has too much of. Says whether there was any.
bool tighten(Restraint& restraint, const Design& design, const Burden& burden, const Goal& goal) {
  const TargetRules& rules = rules_of(goal.target());
  const int instances = goal.options.instances.value_or(1);
  const int chunks = std::min(restraint.chunks, design.chunks);
  if (burden.max_peers * instances <= std::min(rules.blocks, resident_blocks) && chunks > 1) {
    // At best, half of a rank's transfers fuse with the other half.
    const double fitting = 2.0 * rules.elements / instances / std::max(burden.max_transfers, 1);
    restraint.chunks = std::max(static_cast<int>(chunks * std::min(fitting, 0.8)), 1);
    return true;
  }
  const int peers = std::min(restraint.peers, burden.max_peers);
  restraint.peers = peers - std::max(peers / 8, 1);
  return restraint.peers > 0;
}

/// The least restrained one whose best design fits the target.
Designer fitting_designer(const Topology& topology, const Fabric& fabric, const Goal& goal,
                          Restraint restraint) {
  for (;;) {
    Designer designer(fabric, goal.kind, goal.root, restraint);
    if (goal.target() == Target::tutti) return designer;
    Search trial(topology, fabric, goal, 0);
    const Design& design = designer.for_large_messages().front();
    if (trial.fits(design) || !tighten(restraint, design, Burden(design, fabric), goal))
      return designer;
  }
}

/// Reductions into one chunk take turns, and with very many peers too few slices are affordable to
/// hide that. Fewer peers can then be faster, though they leave links idle.
std::optional<Designer> sparser_designer(const Designer& dense, const Fabric& fabric,
                                         const Goal& goal, Restraint restraint) {
  constexpr int many_peers = 48;
  const Design& design = dense.for_large_messages().front();
  if (design.up.empty() || Burden(design, fabric).max_peers <= many_peers) return std::nullopt;
  restraint.peers = 16;
  return Designer(fabric, goal.kind, goal.root, restraint);
}

}  // namespace

struct Synthesizer::State {
  const Topology& topology;
  Goal goal;
  Restraint restraint;
  Fabric fabric{topology};
  Designer designer = fitting_designer(topology, fabric, goal, restraint);
  std::optional<Designer> sparser = sparser_designer(designer, fabric, goal, restraint);
};

Synthesizer::Synthesizer(const Topology& topology, const Goal& goal, Chunks chunks)
    : state_(std::make_unique<const State>(State{
          topology, checked(goal, topology), {.powers_of_two = chunks == Chunks::powers_of_two}})) {
}

Synthesizer::~Synthesizer() = default;

Candidate Synthesizer::best_for(std::optional<std::int64_t> bytes) const {
  const auto& [topology, goal, restraint, fabric, designer, sparser] = *state_;
  Search search(topology, fabric, goal, bytes.value_or(large_message_bytes));
  std::vector protocols{goal.options.protocol.value_or(Protocol::simple)};
  if (bytes && !goal.options.protocol) {
    protocols = {Protocol::simple, Protocol::ll128, Protocol::ll};
    // An early winner spares the others their compilation.
    if (*bytes < 1 << 20) std::ranges::reverse(protocols);
  }

  const std::span<const Design> large = designer.for_large_messages();
  const std::vector<Design> others = bytes ? designer.for_size(*bytes) : std::vector<Design>();
  for (const Protocol protocol : protocols)
    for (const std::span<const Design> designs : {bytes ? large : large.first(1), {others}})
      for (const Design& design : designs) search.enter(design, protocol);
  if (sparser)
    search.enter(sparser->for_large_messages().front(),
                 goal.options.protocol.value_or(Protocol::simple));
  search.refine(/*slack=*/bytes ? 1.02 : 1.08);
  return std::move(search).winner();
}

}  // namespace tutti
