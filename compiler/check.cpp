#include <tutti/compiler/check.h>
#include <tutti/dsl/evaluate.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/mismatch.h>
#include <tutti/dsl/support/text.h>
#include <tutti/topologies/explain.h>

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

namespace tutti {
namespace {

/// If `total` exceeds the number of diagnostics shown, adds a note with the number omitted.
void note_omitted(std::vector<Diagnostic>& shown, std::int64_t total, std::string_view noun) {
  if (const std::int64_t more = total - std::ssize(shown); more > 0)
    shown.back().notes.push_back({{}, "and " + pluralize(more, fmt::format("more {}", noun))});
}

/// Returns ` (in "name")` for the phase (the labeled section of the program) that holds the
/// operation, or "" if that phase has no name.
std::string phase_suffix(const ChunkGraph& graph, const Operation& op) {
  const std::string& phase = graph.phases[op.phase];
  return phase.empty() ? "" : fmt::format(" (in \"{}\")", phase);
}

Diagnostic diagnose_missing_link(const ChunkGraph& graph, const Topology& topology,
                                 const Operation& op) {
  return {.place = to_file_location(op.where),
          .message = fmt::format("{} has no link from rank {} to rank {}{}", topology.name(),
                                 op.from.rank, op.to.rank, phase_suffix(graph, op)),
          .help = suggest_relay(topology, op.from.rank, op.to.rank)};
}

std::vector<Diagnostic> check_program_links(const ChunkGraph& graph, const Topology& topology) {
  std::vector<Diagnostic> shown;
  std::set<std::pair<int, int>> missing;
  for (const Operation& op : graph.operations)
    if (!op.is_local() && !topology.linked(op.from.rank, op.to.rank) &&
        missing.emplace(op.from.rank, op.to.rank).second && shown.size() < limits::faults_shown)
      shown.push_back(diagnose_missing_link(graph, topology, op));
  note_omitted(shown, std::ssize(missing), "missing link");
  return shown;
}

/// Returns the last operation that writes `chunk`, or null if none does.
const Operation* find_last_writer(const ChunkGraph& graph, Location chunk) {
  for (const Operation& op : std::views::reverse(graph.operations))
    if (op.to.rank == chunk.rank && op.to.buffer == chunk.buffer && op.to.index <= chunk.index &&
        chunk.index < op.to.index + op.count)
      return &op;
  return nullptr;
}

/// Returns the last send that overwrites a chunk with `input` in it, before anything has read that
/// chunk. Returns null if there is none.
const Operation* find_overwrite(const ChunkGraph& graph, const Contribution& input) {
  enum class Content : std::uint8_t { without_input, unread, read };
  PerChunk contents(graph, Content::without_input);
  contents[resolve_alias(graph.collective, {input.rank, input_buffer, input.index})] =
      Content::unread;
  const auto read = [&](Location chunk) {
    if (contents[chunk] == Content::unread) contents[chunk] = Content::read;
    return contents[chunk] == Content::read;
  };
  const Operation* overwrite = nullptr;
  for (const Operation& op : graph.operations)
    for (int i = 0; i < op.count; ++i) {
      const bool is_sent = read(op.from + i);
      const bool has_input = (op.reduces && read(op.operand + i)) || is_sent;
      if (!has_input && contents[op.to + i] == Content::unread) overwrite = &op;
      contents[op.to + i] = has_input ? Content::unread : Content::without_input;
    }
  return overwrite;
}

/// Builds the error for a wrong output chunk. The error points at the reduction at fault if there
/// is one. Otherwise it points at the last write of the chunk or, if nothing writes the chunk, at
/// the start of the program.
Diagnostic diagnose_wrong_chunk(const ChunkGraph& graph, Location chunk, Mismatch mismatch) {
  const Operation* writer = find_last_writer(graph, chunk);
  const Operation* culprit =
      mismatch.faulty_reduction ? &graph.operations[*mismatch.faulty_reduction] : nullptr;
  const Operation* reported = culprit != nullptr ? culprit : writer;
  Diagnostic diagnostic{
      .place = to_file_location(reported != nullptr ? reported->where : graph.where),
      .message = std::move(mismatch.message),
      .help = std::move(mismatch.help)};
  if (const auto& missing = mismatch.first_missing)
    if (const Operation* send = find_overwrite(graph, *missing); send != nullptr && send != writer)
      diagnostic.notes.push_back(
          {to_file_location(send->where),
           fmt::format("this send overwrites {} in {}, before anything has read it{}",
                       to_string({&*missing, 1}), graph.describe(send->to, send->count),
                       phase_suffix(graph, *send))});
  if (culprit != nullptr)
    diagnostic.notes.push_back(
        {to_file_location(culprit->where),
         fmt::format("into {}, {}{}", graph.describe(culprit->to, culprit->count),
                     mismatch.reduction_note, phase_suffix(graph, *culprit))});
  if (writer != nullptr && writer != culprit)
    diagnostic.notes.push_back(
        {to_file_location(writer->where),
         fmt::format("a {} from {} writes it last{}", writer->reduces ? "reduction" : "send",
                     graph.describe(writer->from, writer->count), phase_suffix(graph, *writer))});
  return diagnostic;
}

std::vector<Diagnostic> check_program_outputs(const ChunkGraph& graph) {
  const Collective& collective = graph.collective;
  const Evaluation final_state = evaluate(graph, graph.operations.size());
  const auto location = [&](int rank, int index) {
    return resolve_alias(collective, {rank, output_buffer, index});
  };
  const auto output = [&](int rank, int index) {
    return final_state.contents[location(rank, index)];
  };

  const WrongChunks wrong = find_wrong_chunks(collective, {final_state.values, output});
  std::vector<Diagnostic> shown;
  for (const OutputChunk& chunk : wrong.first)
    shown.push_back(diagnose_wrong_chunk(
        graph, location(chunk.rank, chunk.index),
        explain_mismatch(collective, final_state.values, chunk, output(chunk.rank, chunk.index))));
  note_omitted(shown, wrong.count, "wrong chunk");
  return shown;
}

/// On a single rank, a collective such as alltonext rightly asks for nothing.
void require_expected_output(const ChunkGraph& graph) {
  const Collective& collective = graph.collective;
  if (collective.ranks() == 1 || collective.boxes() != nullptr) return;
  for (int rank = 0; rank < collective.ranks(); ++rank)
    if (collective.has_output(rank)) return;
  throw ProgramError(Diagnostic{
      .place = to_file_location(graph.where),
      .message = fmt::format("the collective {} asks for no output, so any program would be right",
                             collective.name()),
      .help = "call expect on the collective, before making the Program"});
}

}  // namespace

void check(const ChunkGraph& graph, const Topology& topology) {
  require(
      graph.collective.ranks() == topology.ranks(),
      fmt::format("the program is for {}, but {} has {}",
                  pluralize(graph.collective.ranks(), "rank"), topology.name(), topology.ranks()),
      graph.where);
  require_expected_output(graph);
  std::vector<Diagnostic> diagnostics = check_program_links(graph, topology);
  std::ranges::move(check_program_outputs(graph), std::back_inserter(diagnostics));
  if (!diagnostics.empty()) throw ProgramError(std::move(diagnostics));
}

}  // namespace tutti
