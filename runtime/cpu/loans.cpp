#include <tutti/compiler/verify/cells.h>
#include <tutti/runtime/cpu/loans.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace tutti::cpu {
namespace {

void number_commands(const Script& script, Loans& loans) {
  for (int block = 0; block < length(script.blocks); ++block)
    for (int command = script.blocks[block].first, sent = 0; command < script.blocks[block].end;
         ++command) {
      loans.blocks.push_back(block);
      loans.ordinals.push_back(sent += sends(script.commands[command].type) ? 1 : 0);
    }
}

/// An answer comes early, so nothing but the lender may have read those chunks since their last
/// write.
void find_answers(const Script& script, const Cells& cells, Loans& loans) {
  constexpr int several = -2;
  const Wiring& wiring = script.source.wiring();
  std::vector<int> readers(cells.size(), none);
  for (const int command : script.order) {
    const StepType type = script.commands[command].type;
    const auto [read, write, count] = cells.touched_by(wiring, command);
    for (int i = 0; read != none && i < count; ++i)
      readers[read + i] = readers[read + i] == none ? command : several;
    if (write == none) continue;

    const int answerer = wiring.nodes[command].sender;
    const int lender = answerer == none ? none : wiring.nodes[answerer].sender;
    const std::span written = std::span(readers).subspan(write, count);
    if (lender != none && !reduces(type) && std::ranges::count(written, lender) == count) {
      const Touch lent = cells.touched_by(wiring, lender);
      loans.answers[answerer] = write == (lent.write == none ? lent.read : lent.write) &&
                                script.commands[lender].type != StepType::rrs;
      loans.is_answered[lender] = loans.answers[answerer];
    }
    // What it passes on, it may lend.
    std::ranges::fill(written, sends(type) ? command : none);
  }
}

}  // namespace

Loans::Loans(const Script& script)
    : lends(script.commands.size()), answers(lends), is_answered(lends) {
  number_commands(script, *this);
  std::vector<int> times(script.order.size());
  for (int time = 0; time < length(times); ++time) times[script.order[time]] = time;

  // Going backwards, each chunk knows the next command that writes it.
  const Wiring& wiring = script.source.wiring();
  const Cells cells = script.cells();
  std::vector<int> next_writers(cells.size(), none);
  std::vector<std::vector<int>> overwriters(script.commands.size());
  for (const int command : std::views::reverse(script.order)) {
    const StepType type = script.commands[command].type;
    const Touch touch = cells.touched_by(wiring, command);
    // An rrs keeps nothing that it could lend.
    if (sends(type) && type != StepType::rrs) {
      const int taken = times[wiring.nodes[command].receiver];
      const auto writers =
          std::span(next_writers)
              .subspan(type == StepType::s ? touch.read : touch.write, touch.count);
      lends[command] = std::ranges::all_of(
          writers, [&](int writer) { return writer == none || times[writer] > taken; });
      std::vector<int>& list = overwriters[command];
      for (const int writer : writers)
        if (lends[command] && writer != none && (list.empty() || list.back() != writer))
          list.push_back(writer);
    }
    if (touch.write != none) std::fill_n(next_writers.begin() + touch.write, touch.count, command);
  }

  find_answers(script, cells, *this);

  Lists by_lender;
  for (const std::vector<int>& list : overwriters) by_lender.append(list);
  recalls = by_lender.transposed();
}

}  // namespace tutti::cpu
