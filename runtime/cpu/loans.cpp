#include <tutti/compiler/verify/cells.h>
#include <tutti/runtime/cpu/loans.h>

#include <algorithm>
#include <ranges>
#include <utility>

namespace tutti::cpu {
namespace {

Cells cells_of(const Script& script) {
  Findings ignored("");
  std::optional<Cells> cells = Cells::lay_out(script.source.wiring(), script.collective, ignored);
  if (!cells) throw InternalError("a verified schedule does not fit its buffers");
  return *std::move(cells);
}

void number_commands(const Script& script, Loans& loans) {
  for (int block = 0; block < length(script.blocks); ++block)
    for (int command = script.blocks[block].first, sent = 0; command < script.blocks[block].end;
         ++command) {
      loans.blocks.push_back(block);
      loans.ordinals.push_back(sent += sends(script.commands[command].type) ? 1 : 0);
    }
}

}  // namespace

Loans::Loans(const Script& script) : lends(script.commands.size()) {
  number_commands(script, *this);
  std::vector<int> times(script.order.size());
  for (int time = 0; time < length(times); ++time) times[script.order[time]] = time;

  // Going backwards, each chunk knows the next command that writes it.
  const Wiring& wiring = script.source.wiring();
  const Cells cells = cells_of(script);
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

  Lists by_lender;
  for (const std::vector<int>& list : overwriters) by_lender.append(list);
  recalls = by_lender.transposed();
}

}  // namespace tutti::cpu
