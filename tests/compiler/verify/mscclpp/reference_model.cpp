#include <tutti/tests/compiler/verify/mscclpp/reference_calls.h>
#include <tutti/tests/compiler/verify/mscclpp/reference_model.h>

#include <functional>
#include <span>
#include <tuple>

namespace tutti::test::mscclpp_model {
namespace {

/// Runs the events in every order that can change which of them run.
class Interleavings {
 public:
  /// Receives the events of one maximal execution, in order.
  using Visit = std::function<void(const Ids&)>;

  /// `contested` marks each wait that may compete with another for its counter. No other event can
  /// prevent one from running, so the others run as soon as they can.
  Interleavings(const Calls& calls, bool block_order, std::vector<bool> contested)
      : calls_(calls), contested_(std::move(contested)), successors_(calls.events.size()) {
    contested_.resize(calls.events.size());
    for (int id = 0; id < length(calls.events); ++id) {
      Ids after = calls.events[id].after;
      if (block_order)
        for (const int earlier : calls.events[id].after_in_block) after.push_back(earlier);
      for (const int earlier : after) successors_[earlier].push_back(id);
      start_.unmet.push_back(length(after));
      if (after.empty()) start_.ready.push_back(id);
    }
    for (const Counter& counter : calls.counters) start_.values.push_back(counter.initial);
  }

  /// Visits the executions in which the event `withheld`, if there is one, never runs.
  void explore(int withheld, const Visit& visit) const {
    std::set<std::pair<Ids, std::set<int>>> seen;
    for (std::vector<State> stack{start_}; !stack.empty();) {
      State state = std::move(stack.back());
      stack.pop_back();
      run_uncontested(state, withheld);
      std::ranges::sort(state.ready);
      if (!seen.emplace(state.ready, state.passed_over).second) continue;
      const auto next = std::ranges::find_if(state.ready, [&](int id) {
        return id != withheld && can_run(state, id) && !state.passed_over.contains(id);
      });
      if (next == state.ready.end()) {
        if (state.passed_over.empty()) visit(state.order);
        continue;
      }
      // Either another wait is the next to take from this counter, or this one is.
      const int id = *next;
      stack.push_back(state);
      stack.back().passed_over.insert(id);
      state.ready.erase(next);
      run(state, id);
      stack.push_back(std::move(state));
    }
  }

 private:
  struct State {
    Ids unmet{};   ///< For each event, the number of predecessors that have not run.
    Ids ready{};   ///< The events that have not run, and whose predecessors have.
    Ids values{};  ///< Of the counters.
    Ids order{};
    std::set<int> passed_over{};  ///< Waits that may not run until another on their counter has.
  };

  bool can_run(const State& state, int id) const {
    return calls_.events[id].takes == none || state.values[calls_.events[id].takes] > 0;
  }

  void run(State& state, int id) const {
    const Event& event = calls_.events[id];
    state.order.push_back(id);
    if (event.takes != none) {
      --state.values[event.takes];
      std::erase_if(state.passed_over,
                    [&](int other) { return calls_.events[other].takes == event.takes; });
    }
    for (const int counter : event.gives) ++state.values[counter];
    for (const int later : successors_[id])
      if (--state.unmet[later] == 0) state.ready.push_back(later);
  }

  void run_uncontested(State& state, int withheld) const {
    for (int before = none; std::exchange(before, length(state.order)) != length(state.order);) {
      Ids blocked;
      while (!state.ready.empty()) {
        const int id = state.ready.back();
        state.ready.pop_back();
        if (id != withheld && !contested_[id] && can_run(state, id))
          run(state, id);
        else
          blocked.push_back(id);
      }
      state.ready = std::move(blocked);
    }
  }

  const Calls& calls_;
  std::vector<bool> contested_;
  std::vector<Ids> successors_;
  State start_;
};

/// Marks the waits of every counter that more than one block waits on.
std::vector<bool> waits_of_shared_counters(const Calls& calls) {
  std::vector<bool> shared(calls.events.size());
  for (const Counter& counter : calls.counters)
    for (const int wait : counter.waits)
      shared[wait] = std::ranges::any_of(counter.waits, [&](int other) {
        return calls.events[other].block != calls.events[wait].block;
      });
  return shared;
}

bool can_deadlock(const Calls& calls) {
  bool stuck = false;
  Interleavings(calls, true, waits_of_shared_counters(calls)).explore(none, [&](const Ids& order) {
    stuck = stuck || order.size() < calls.events.size();
  });
  return stuck;
}

/// The transitive closure of happens-before, for calls that cannot deadlock. The constructor adds
/// the orderings that ports and counters give to the events' `after`.
class Closure {
 public:
  explicit Closure(Calls& calls) : calls_(calls), words_(length(calls.events) / 64 + 1) {
    do close();
    while (order_requests() || order_waits_in_sequence() || order_waits_by_search());
  }

  /// Returns all events, in the order of one execution.
  const Ids& order() const { return order_; }
  bool ordered(int a, int b) const { return precedes(a, b) || precedes(b, a); }

 private:
  /// Returns whether `a` is `b`, or happens before it.
  bool precedes(int a, int b) const { return (bits_[b * words_ + a / 64] >> (a % 64) & 1U) != 0; }

  bool ordered_with_all(int id, const Ids& others) const {
    return std::ranges::all_of(others, [&](int other) { return ordered(id, other); });
  }

  void close() {
    Interleavings(calls_, true, {}).explore(none, [&](const Ids& order) { order_ = order; });
    bits_.assign(calls_.events.size() * words_, 0);
    for (const int id : order_) {
      std::uint64_t* row = &bits_[id * words_];
      row[id / 64] |= std::uint64_t{1} << (id % 64);
      for (const int earlier : calls_.events[id].after) {
        const std::uint64_t* other = &bits_[earlier * words_];
        for (int word = 0; word < words_; ++word) row[word] |= other[word];
      }
    }
  }

  /// Returns whether the ordering is new, as the functions below do for any of theirs.
  bool add_edge(int from, int to) {
    if (precedes(from, to)) return false;
    calls_.events[to].after.push_back(from);
    return true;
  }

  bool order_requests() {
    bool added = false;
    for (const auto& [port, requests] : calls_.ports)
      for (const Request& a : requests)
        for (const Request& b : requests)
          if (&a != &b && precedes(a.queued, b.queued)) added |= add_edge(a.end, b.start);
    return added;
  }

  /// Returns whether the counter's signals are totally ordered, and its waits too.
  bool in_sequence(const Counter& counter) const {
    const auto total = [&](const Ids& ids) {
      return std::ranges::all_of(ids, [&](int id) { return ordered_with_all(id, ids); });
    };
    return total(counter.signals) && total(counter.waits);
  }

  /// The n-th wait follows the n-th signal.
  bool order_waits_in_sequence() {
    bool added = false;
    const auto earlier = [&](int a, int b) { return a != b && precedes(a, b); };
    for (Counter& counter : calls_.counters) {
      if (!in_sequence(counter)) continue;
      std::ranges::sort(counter.signals, earlier);
      std::ranges::sort(counter.waits, earlier);
      for (int n = counter.initial; n < length(counter.waits); ++n)
        added |= add_edge(counter.signals[n - counter.initial], counter.waits[n]);
    }
    return added;
  }

  Ids causes_of(const Counter& counter) const {
    Ids causes = counter.signals;
    for (const int signal : counter.signals)
      std::ranges::copy(calls_.events[signal].after, std::back_inserter(causes));
    for (const int id : order_)
      if (calls_.events[id].application != none) causes.push_back(id);
    return causes;
  }

  /// A wait follows a signal, the event before one, or the start of a call, if no execution has the
  /// wait return without it.
  bool order_waits_by_search() {
    std::vector<bool> contested(calls_.events.size());
    for (const Counter& counter : calls_.counters)
      for (const int wait : counter.waits) contested[wait] = !ordered_with_all(wait, counter.waits);
    const Interleavings interleavings(calls_, false, contested);
    bool added = false;
    for (const Counter& counter : calls_.counters) {
      if (counter.waits.empty() || in_sequence(counter)) continue;
      for (const int cause : causes_of(counter)) {
        std::vector<bool> runs(calls_.events.size());
        interleavings.explore(cause, [&](const Ids& order) {
          for (const int id : order) runs[id] = true;
        });
        for (const int wait : counter.waits)
          if (!runs[wait]) added |= add_edge(cause, wait);
      }
    }
    return added;
  }

  Calls& calls_;
  int words_;
  Ids order_;
  std::vector<std::uint64_t> bits_;
};

/// Runs the events in one order, and checks their accesses and the outputs.
class Evaluation {
 public:
  Evaluation(const mscclpp::Plan& plan, const Memory& memory, const Calls& calls)
      : plan_(plan), memory_(memory), calls_(calls), cells_(memory.cells()) {}

  Kinds errors(const Closure& closure) {
    for (const int id : closure.order()) {
      if (calls_.events[id].application != none) run_application(id);
      for (const Move& move : calls_.events[id].moves) run_move(id, move);
    }
    for (const Cell& cell : cells_)
      for (const Access& write : cell.writes)
        if (has_race(cell, write, closure)) return {FindingKind::race};
    return errors_;
  }

 private:
  /// A sum of the input cells, as a sorted list. It is {none} if any term is uninitialized.
  using Value = Ids;

  struct Access {
    int event = none;
    bool equal_packet = false;  ///< It stores the packet that its call has already put there.
  };

  struct Cell {
    int call = none;  ///< The call that wrote `value`.
    Value value{};
    Ids reads{};
    std::vector<Access> writes{};
  };

  bool has_race(const Cell& cell, const Access& write, const Closure& closure) const {
    const auto conflicts = [&](int read) {
      if (write.equal_packet && calls_.events[read].call == calls_.events[write.event].call)
        return false;
      return !closure.ordered(read, write.event);
    };
    return std::ranges::any_of(cell.reads, conflicts) ||
           std::ranges::any_of(cell.writes, [&](const Access& other) {
             return !closure.ordered(other.event, write.event);
           });
  }

  void run_move(int id, const Move& move) {
    const int call = calls_.events[id].call;
    Value sum;
    for (const int from : move.from) {
      Cell& cell = cells_[from];
      cell.reads.push_back(id);
      if (cell.call == call) {
        sum.insert(sum.end(), cell.value.begin(), cell.value.end());
      } else {
        sum.push_back(none);
        errors_.insert(FindingKind::uninitialized);
      }
    }
    std::ranges::sort(sum);
    if (sum[0] == none) sum = {none};
    for (const int to : move.to) {
      Cell& cell = cells_[to];
      cell.writes.push_back(
          {id, calls_.packet_cells[to] && cell.call == call && cell.value == sum});
      cell.call = call;
      cell.value = sum;
    }
  }

  /// Checks the output of the previous call, overwrites both buffers, and fills the input.
  void run_application(int id) {
    const Event& event = calls_.events[id];
    const Ids output = memory_.cells_of(event.application, BufferKind::output);
    for (int position = 0; position < length(output); ++position) {
      Cell& cell = cells_[output[position]];
      if (event.call > 0 &&
          (cell.call != event.call - 1 || cell.value != expected(event.application, position)))
        errors_.insert(FindingKind::wrong_result);
      cell.writes.push_back({id});
      cell.call = none;
    }
    for (const int input : memory_.cells_of(event.application, BufferKind::input)) {
      cells_[input].writes.push_back({id});
      cells_[input].call = event.call;
      cells_[input].value = {input};
    }
  }

  Value expected(int rank, int position) const {
    const int ranks = length(plan_.ranks);
    const int inputs = memory_.chunks(rank, BufferKind::input) * memory_.chunk_cells();
    const int part = inputs / ranks;
    const auto input = [&](int owner, int index) {
      return memory_.cell(owner, BufferKind::input, memory_.offset(owner, BufferKind::input)) +
             index;
    };
    if (plan_.collective == "allgather") return {input(position / inputs, position % inputs)};
    if (plan_.collective == "alltoall")
      return {input(position / part, rank * part + position % part)};
    Value sum(ranks);
    for (int owner = 0; owner < ranks; ++owner)
      sum[owner] =
          input(owner, plan_.collective == "allreduce" ? position : rank * part + position);
    return sum;
  }

  const mscclpp::Plan& plan_;
  const Memory& memory_;
  const Calls& calls_;
  std::vector<Cell> cells_;
  Kinds errors_;
};

Kinds errors_at(const mscclpp::Plan& plan, int chunk_bytes) {
  const Memory memory(plan, chunk_bytes);
  // With as many signals as waits, a later call cannot end a deadlock or start one.
  Calls one = build_calls(plan, memory, 1);
  if (one.errors.contains(FindingKind::malformed)) return {FindingKind::malformed};
  if (can_deadlock(one)) one.errors.insert(FindingKind::deadlock);
  if (!one.errors.empty()) return one.errors;
  Calls calls = build_calls(plan, memory, plan.double_scratch ? 4 : 3);
  if (!calls.errors.empty()) return calls.errors;
  const Closure closure(calls);
  return Evaluation(plan, memory, calls).errors(closure);
}

}  // namespace
}  // namespace tutti::test::mscclpp_model

namespace tutti::test {

std::set<FindingKind> model_errors(const mscclpp::Plan& plan) {
  const BufferKind counted =
      plan.collective == "allgather" ? BufferKind::output : BufferKind::input;
  const int step = plan.ranks[0].declared(counted) * plan.alignment;
  const int smallest = std::max(1, static_cast<int>((plan.min_message_size + step - 1) / step));
  std::set<FindingKind> errors;
  for (const int extra : {0, 1, 2, 3, 4, 5, 6, 8, 11, 12}) {
    const int units = smallest + extra;
    if (units * step <= plan.max_message_size)
      errors.merge(mscclpp_model::errors_at(plan, units * plan.alignment));
  }
  return errors;
}

}  // namespace tutti::test
