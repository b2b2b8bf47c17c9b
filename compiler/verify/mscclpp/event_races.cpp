#include <tutti/compiler/verify/mscclpp/call_order.h>
#include <tutti/compiler/verify/mscclpp/event_races.h>
#include <tutti/compiler/verify/mscclpp/reachability.h>

#include <fmt/core.h>

#include <set>

namespace tutti::mscclpp {
namespace {

/// Compares each access with the last write of its cell, and each write with the reads since then.
class EventRaceChecker {
 public:
  EventRaceChecker(const UnrolledPlan& plan, const EventGraph& graph,
                   const StoresSameValue& stores_same_value, WorkBudget& budget, Findings& findings)
      : plan_(plan),
        graph_(graph),
        stores_same_value_(stores_same_value),
        findings_(findings),
        calls_(plan.resolved().plan->double_scratch ? 4 : 2),  // Two calls use each half.
        call_order_(graph, budget),
        order_(graph, calls_, budget),
        cells_(plan.cell_count()) {}

  void run() {
    for (int call = 0; call < calls_; ++call)
      for (int event = 0; event < graph_.size(); ++event) {
        if (event < graph_.ranks) write_user_buffers(call * graph_.size() + event, event);
        if (graph_.events[event].move != nullptr) run_move(call * graph_.size() + event);
      }
  }

 private:
  struct Cell {
    int last_write = none;
    /// The write that the readers need. It is older than `last_write` if that stored an equal
    /// packet.
    int visible_write = none;
    int last_read = none;  // An index into `reads_`.
  };

  struct Read {
    int event = 0;
    int previous = none;
  };

  struct Access {
    int event = 0;
    bool writes = false;
  };

  const Event& event_at(int number) const { return graph_.events[number % graph_.size()]; }
  int call_of(int number) const { return number / graph_.size(); }

  void write_user_buffers(int number, int rank) {
    for (const BufferKind buffer : {BufferKind::input, BufferKind::output})
      for (const Piece piece : plan_.pieces_of(rank, buffer))
        write(number, plan_.resolved().locate(rank, buffer, 0), piece);
  }

  void run_move(int number) {
    const Event& event = event_at(number);
    for (const Location& source : event.move->sources) {
      Cell& cell = cells_[plan_.cell(source, event.piece, call_of(number))];
      check({cell.visible_write, true}, {number, false}, source, event.piece);
      reads_.push_back({number, std::exchange(cell.last_read, length(reads_))});
    }
    for (const Location& target : event.move->targets) write(number, target, event.piece);
  }

  void write(int number, const Location& target, Piece piece) {
    Cell& cell = cells_[plan_.cell(target, piece, call_of(number))];
    const int previous = std::exchange(cell.last_write, number);
    check({previous, true}, {number, true}, target, piece);
    if (target.space == Space::packets && previous != none &&
        call_of(previous) == call_of(number) &&
        stores_same_value_(previous % graph_.size(), number % graph_.size()))
      return;
    cell.visible_write = number;
    for (int read = std::exchange(cell.last_read, none); read != none; read = reads_[read].previous)
      check({reads_[read].event, false}, {number, true}, target, piece);
  }

  void check(Access earlier, Access later, const Location& location, Piece piece) {
    if (earlier.event == none || earlier.event == later.event ||
        call_order_.proves_order(earlier.event, later.event))
      return;
    // The first half of the calls has already had every pair within one call.
    if (call_of(earlier.event) == call_of(later.event) && call_of(later.event) >= calls_ / 2)
      return;
    const std::pair operations(event_at(earlier.event).task.instruction,
                               event_at(later.event).task.instruction);
    if (reported_.contains(operations) || order_.happens_before(earlier.event, later.event)) return;
    reported_.insert(operations);
    findings_.add(FindingKind::race, diagnose(earlier, later, plan_.describe(location, piece)));
  }

  std::string describe_access(Access access, const std::string& what) const {
    const Event& event = event_at(access.event);
    return fmt::format("{}{} {} {}", event.is_on_port ? "the port request of " : "",
                       plan_.describe(event.task), access.writes ? "writes" : "reads", what);
  }

  FileLocation place_of(Access access) const {
    return findings_.location(event_at(access.event).task.instruction->op->line);
  }

  Diagnostic diagnose(Access earlier, Access later, const std::string& cell) const {
    const Event& first = event_at(earlier.event);
    const Event& second = event_at(later.event);
    if (first.move == nullptr)
      return {
          .place = place_of(later),
          .message = describe_access(later, cell) + ", but that rank may not have entered the call",
          .help = "wait for a signal from that rank first, with a nop after the wait"};
    if (second.move == nullptr)
      return {
          .place = place_of(earlier),
          .message = describe_access(earlier, cell) + ", but that rank may have left the call",
          .help =
              first.is_on_port && first.rank == second.rank
                  ? "end the port's puts with pwsf, or wait for a reply to its signal"
                  : "signal that rank afterward, with a nop before the signal, and have it wait"};

    const int calls = call_of(later.event) - call_of(earlier.event);
    std::string help = "order them with a nop, a signal, a wait and a nop";
    if (first.rank == second.rank) help = "order them with a barrier, or a semaphore between nops";
    if (first.agent == second.agent) help = "put a nop between them";
    if (calls > 0)
      help =
          "wait for the peer's signal that it is ready, or for packets, set "
          "use_double_scratch_buffer";
    std::string what = "it";
    if (calls > 0)
      what += calls == 1 ? " in the previous call" : fmt::format(" {} calls earlier", calls);
    return {
        .place = place_of(later),
        .message = describe_access(later, cell) + ", and nothing orders that with another access",
        .notes = {{place_of(earlier), describe_access(earlier, what)}},
        .help = std::move(help)};
  }

  const UnrolledPlan& plan_;
  const EventGraph& graph_;
  const StoresSameValue& stores_same_value_;
  Findings& findings_;
  int calls_;
  CallOrder call_order_;
  Reachability order_;
  std::vector<Cell> cells_;
  std::vector<Read> reads_;
  std::set<std::pair<const Instruction*, const Instruction*>> reported_;
};

}  // namespace

void check_event_races(const UnrolledPlan& plan, const EventGraph& graph,
                       const StoresSameValue& stores_same_value, WorkBudget& budget,
                       Findings& findings) {
  EventRaceChecker(plan, graph, stores_same_value, budget, findings).run();
}

}  // namespace tutti::mscclpp
