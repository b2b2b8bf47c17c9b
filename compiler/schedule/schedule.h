// An MSCCL schedule as plain data, one to one with its XML (see docs/format.md). No field is known
// to be valid until the schedule has been verified.
//
// The execution model, which the passes, the verifier and the simulator all assume:
//
// Blocks. All thread blocks of all ranks run concurrently. Each block runs its steps in order.
//
// Connections. A connection is a sender, a receiver and a channel, with one block at each end. Its
// n-th sending step pairs with its n-th receiving step, and both must have the same count.
//
// FIFOs. Each connection has a FIFO of slots, and a slot holds one message. The depth of the FIFO
// is 2 slots under Simple, and 8 under LL and LL128. A message holds as many whole chunks as fit in
// TargetRules::message_bytes_of, but at least 1 and at most `max_message_chunks`. A step with more
// chunks than that moves them as several messages.
//
// Blocking. For each of its messages, a send blocks while the FIFO is full, and a receive blocks
// while the FIFO is empty. A fused step (`rcs`, `rrs`, `rrcs`) needs an incoming message and a free
// outgoing slot at the same time. A larger call has larger chunks, so its steps need more messages,
// and a schedule that finishes for small calls may deadlock for large ones.
//
// Dependencies. A step may wait for one step of another block on its rank, and does nothing until
// that step has finished and signaled. To wait for more, a block runs `nop` steps first.
//
// Every wait is for one particular block, and no step can block a step that is ready to run. So at
// a given size, if one interleaving of the blocks finishes, every interleaving does.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// A wait for one step of thread block `block` on the same rank. The awaited step is the first one,
/// at index `position` or later, that has `signals` set and is not a `nop`.
struct Dependency {
  int block = 0;
  int position = 0;

  bool operator==(const Dependency&) const = default;
};

/// A <step> element.
struct Step {
  StepType type = StepType::nop;
  bool signals = false;  ///< `hasdep`: other blocks can wait for this step.
  Address src{};
  Address dst{};
  int count = 0;                      ///< `cnt`, in chunks.
  std::optional<Dependency> after{};  ///< `depid` and `deps`.
  int line = 0;  ///< The element's line in the XML file, or 0. Likewise in the structs below.
};

/// A <tb> element.
struct ThreadBlock {
  int id = 0;
  std::optional<int> send_peer{};
  std::optional<int> recv_peer{};
  int channel = 0;
  std::vector<Step> steps{};
  /// One more than the largest `s` attribute (the step number) among this block's steps, or 0 if
  /// the schedule was not read from XML. Steps run in file order, so this matters only to the
  /// runtimes' limit on steps.
  int numbered_steps = 0;
  int line = 0;
};

/// A <gpu> element, which describes one rank.
struct Gpu {
  int id = 0;
  std::array<int, 3> chunks{};  ///< Declared buffer sizes, indexed by BufferKind.
  std::vector<ThreadBlock> blocks{};
  int line = 0;

  int declared(BufferKind buffer) const { return chunks[static_cast<int>(buffer)]; }
};

/// XML syntax that does not change the schedule's meaning, but that the MSCCL runtimes cannot read.
struct SyntaxIssue {
  int line = 0;
  std::string what{};  ///< A noun phrase, such as "a tab".
};

/// A whole schedule, for all ranks: the root <algo> element of an MSCCL XML file.
struct Schedule {
  std::optional<std::string> name{};
  Protocol protocol = Protocol::simple;
  int channels = 1;
  int chunks_per_loop = 0;  ///< `nchunksperloop`: normally the chunks of the larger buffer.
  int ranks = 0;
  CollectiveKind kind = CollectiveKind::custom;
  std::string spelling{};  ///< `coll` as written. If empty, the name of `kind` is used.
  bool in_place = false;
  std::optional<bool> out_of_place{};
  std::optional<int> root{};
  std::optional<std::int64_t> min_bytes{};
  std::optional<std::int64_t> max_bytes{};
  std::optional<int> threads{};               ///< `nthreads`, which only msccl reads.
  std::optional<Collective> specification{};  ///< For a custom collective or a reshard.
  std::vector<Gpu> gpus{};
  std::optional<SyntaxIssue> syntax_issue{};  ///< The first one in the file.
  std::string file{};                         ///< The path that it was read from, for diagnostics.
  int line = 0;

  /// Returns the boxes of a reshard, or null for any other collective.
  const BoxTable* boxes() const { return specification ? specification->boxes() : nullptr; }

  /// Returns the value of the `coll` attribute.
  std::string_view coll() const { return spelling.empty() ? tutti::name(kind) : spelling; }

  /// Returns whether the <algo> attributes declare the schedule valid in place (if `call_in_place`)
  /// or out of place (if not). At least one of the two always holds.
  bool allows(bool call_in_place) const {
    return call_in_place ? in_place : !in_place || out_of_place.value_or(false);
  }
};

/// Returns text such as "rrc input[2:4] -> output[2:4]".
std::string to_string(const Step& step);

/// Returns text such as "rank 0, block 1, step 3 (r -> output[2])".
std::string describe_step(int rank, int block, int position, const Step& step);

}  // namespace tutti
