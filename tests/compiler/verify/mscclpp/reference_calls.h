// The events of consecutive calls of a plan, which reference_model.cpp checks.
#pragma once

#include <tutti/compiler/mscclpp/plan.h>
#include <tutti/compiler/verify/verdict.h>
#include <tutti/dsl/support/index.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace tutti::test::mscclpp_model {

using Ids = std::vector<int>;
using Kinds = std::set<FindingKind>;

/// Memory is an array of cells. A packet takes two cells, and the first holds its value.
inline constexpr int cell_bytes = 8;

/// Stores the sum of the cells `from` in each of the cells `to`.
struct Move {
  Ids from{};
  Ids to{};
};

struct Event {
  int call = 0;
  Ids after{};           ///< The events that happen before this one.
  Ids after_in_block{};  ///< Further ones, if a block runs its operations one after another.
  int takes = none;      ///< The counter that it waits on.
  Ids gives{};           ///< The counters that it adds 1 to.
  std::vector<Move> moves{};
  int block = none;
  int application = none;  ///< The rank, if this is the application's work before `call`.
};

/// A channel's end, a semaphore, or the arrival of one packet in one call.
struct Counter {
  int initial = 0;
  bool packet = false;
  Ids signals{};
  Ids waits{};
};

/// The events at which a port's request is queued, starts and ends.
struct Request {
  int queued = none;
  int start = none;
  int end = none;
};

struct Calls {
  std::vector<Event> events{};
  std::vector<Counter> counters{};
  std::map<std::pair<int, int>, std::vector<Request>> ports{};  ///< By rank and channel.
  std::vector<bool> packet_cells{};
  Kinds errors{};  ///< Those that need no execution to be found.
};

/// Where the buffers are, for one chunk size.
class Memory {
 public:
  Memory(const mscclpp::Plan& plan, int chunk_bytes)
      : plan_(plan), chunk_cells_(chunk_bytes / cell_bytes) {
    for (const mscclpp::Rank& rank : plan.ranks)
      max_chunks_ = std::max(max_chunks_, std::ranges::max(rank.chunks));
  }

  int cells() const { return allocation(length(plan_.ranks), BufferKind::input); }
  int chunk_cells() const { return chunk_cells_; }

  int chunks(int rank, BufferKind buffer) const {
    const bool doubled = buffer == BufferKind::scratch && plan_.protocol == Protocol::ll;
    return plan_.ranks[rank].declared(buffer) * (doubled ? 2 : 1);
  }

  /// Returns the buffer that starts the allocation that `buffer` is in.
  BufferKind container(int rank, BufferKind buffer) const {
    if (!plan_.in_place || buffer == BufferKind::scratch) return buffer;
    return chunks(rank, BufferKind::output) > chunks(rank, BufferKind::input) ? BufferKind::output
                                                                              : BufferKind::input;
  }

  /// Returns the buffer's offset in its allocation, in chunks.
  int offset(int rank, BufferKind buffer) const {
    const int own = chunks(rank, buffer);
    return own < chunks(rank, container(rank, buffer)) ? rank * own : 0;
  }

  /// Returns the offset of the half of scratch that a call uses, in chunks.
  int half(int rank, int call) const {
    if (!plan_.double_scratch || call % 2 == 0) return 0;
    return plan_.reuse_resources ? 2 * max_chunks_ : chunks(rank, BufferKind::scratch);
  }

  /// Returns the first cell of a chunk of the allocation that `buffer` is in.
  int cell(int rank, BufferKind buffer, int chunk) const {
    return allocation(rank, container(rank, buffer)) + chunk * chunk_cells_;
  }

  /// Returns the cells of the application's input or output.
  Ids cells_of(int rank, BufferKind buffer) const {
    Ids result(chunks(rank, buffer) * chunk_cells_);
    for (int next = cell(rank, buffer, offset(rank, buffer)); int& id : result) id = next++;
    return result;
  }

 private:
  int allocation(int rank, BufferKind buffer) const {
    return (3 * rank + static_cast<int>(buffer)) * 4 * max_chunks_ * chunk_cells_;
  }

  const mscclpp::Plan& plan_;
  int chunk_cells_;
  int max_chunks_ = 0;
};

/// Returns the events of `calls` consecutive calls.
Calls build_calls(const mscclpp::Plan& plan, const Memory& memory, int calls);

}  // namespace tutti::test::mscclpp_model
