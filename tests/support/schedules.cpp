#include <tutti/compiler/schedule/xml.h>
#include <tutti/dsl/support/text.h>
#include <tutti/programs/registry.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/tests/support/schedules.h>
#include <tutti/topologies/catalog.h>

#include <fmt/core.h>

#include <map>
#include <sstream>
#include <utility>

namespace tutti::test {
namespace {

using SketchAttributes = std::map<std::string, std::string>;

std::string sketch_element(std::string_view name, SketchAttributes attributes,
                           std::istream& words) {
  for (std::string word; words >> word;)
    attributes[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  std::string text = fmt::format("<{}", name);
  for (const auto& [key, value] : attributes) text += fmt::format(" {}=\"{}\"", key, value);
  return text + (name == "step" ? "/>" : ">");
}

std::string sketch_step(const std::string& type_name, int position, std::istream& words) {
  const auto type = static_cast<StepType>(parse_choice("step type", step_type_names, type_name));
  std::string src = "i0";
  std::string dst = "i0";
  if (reads_src(type)) words >> src;
  if (writes_dst(type)) words >> dst;
  return sketch_element("step",
                        {{"s", std::to_string(position)},
                         {"type", type_name},
                         {"srcbuf", src.substr(0, 1)},
                         {"srcoff", src.substr(1)},
                         {"dstbuf", dst.substr(0, 1)},
                         {"dstoff", dst.substr(1)},
                         {"cnt", "1"},
                         {"depid", "-1"},
                         {"deps", "-1"},
                         {"hasdep", "0"}},
                        words);
}

}  // namespace

std::string sketch_xml(std::string_view text) {
  std::istringstream lines{std::string(trim(text))};
  std::string xml;
  int gpus = 0;
  int blocks = 0;
  int steps = 0;
  const auto close_block = [&] { return blocks > 0 ? "</tb>" : ""; };
  const auto close_gpu = [&] { return gpus > 0 ? close_block() + std::string("</gpu>") : ""; };
  for (std::string line; std::getline(lines, line); xml += '\n') {
    std::istringstream words(line);
    std::string first;
    words >> first;
    if (xml.empty()) {
      xml = sketch_element("algo",
                           {{"name", "x"},
                            {"coll", first},
                            {"proto", "Simple"},
                            {"nchannels", "1"},
                            {"inplace", "0"}},
                           words);
    } else if (first == "gpu") {
      xml += close_gpu();
      xml += sketch_element(
          "gpu",
          {{"id", std::to_string(gpus++)}, {"i_chunks", "0"}, {"o_chunks", "0"}, {"s_chunks", "0"}},
          words);
      blocks = 0;
    } else if (first == "tb") {
      xml += close_block();
      xml += sketch_element(
          "tb", {{"id", std::to_string(blocks++)}, {"send", "-1"}, {"recv", "-1"}, {"chan", "0"}},
          words);
      steps = 0;
    } else {
      xml += sketch_step(first, steps++, words);
    }
  }
  return xml + close_gpu() + "</algo>\n";
}

Schedule sketch(std::string_view text) { return parse_xml(sketch_xml(text), "x.xml"); }

VerifiedSchedule built_in(std::string_view name, std::string_view topology,
                          const std::vector<std::string>& settings, const CompileOptions& options) {
  const Topology resolved = find_topology(std::string(topology));
  return compile(find_program(name).record(resolved, settings), resolved, options);
}

VerifiedSchedule compiled(const Program& program, const CompileOptions& options) {
  return compile(program, full(program.collective().ranks()), options);
}

Layout layout_of(std::string_view text) {
  const std::size_t first = text.find('|');
  const std::size_t second = text.rfind('|');
  return Layout::parse(text.substr(0, first), text.substr(first + 1, second - first - 1),
                       text.substr(second + 1));
}

VerifiedSchedule compile_reshard(const Reshard& reshard, const std::string& topology,
                                 const CompileOptions& options) {
  const Topology resolved = topology.empty() ? full(reshard.end_rank()) : find_topology(topology);
  return compile(reshard_program(reshard, resolved), resolved, options);
}

Collective with_identity_output(Collective custom) {
  custom.expect(0, 0, {});
  return custom;
}

Program direct_program(const Collective& collective) {
  Program program(collective);
  const int chunks = collective.config().chunks;
  const Buffer input_copy = program.scratch("stash");
  for (int rank = 0; rank < collective.ranks(); ++rank)
    if (collective.has_input(rank))
      program.input()
          .chunk(rank, 0, {.count = collective.input_chunks(rank)})
          .send({.to = rank, .buffer = input_copy});
  for (int rank = 0; rank < collective.ranks(); ++rank)
    for (int part = 0; part < collective.parts(rank).output; ++part)
      for (bool first = true;
           const Source& source : collective.part_sources(rank, part).value_or(Sources{}))
        for (int from = source.rank; from < source.rank + source.ranks; ++from) {
          const Chunk chunk = input_copy.chunk(from, source.index * chunks, {.count = chunks});
          if (std::exchange(first, false))
            chunk.send({.to = rank, .buffer = program.output(), .index = part * chunks});
          else
            chunk.reduce({.into = rank, .buffer = program.output(), .index = part * chunks});
        }
  return program;
}

std::string outline(const VerifiedSchedule& verified, int rank) {
  std::string text;
  for (const ThreadBlock& block : verified.schedule().gpus[rank].blocks)
    for (const Step& step : block.steps) {
      if (!text.empty()) text += &step == block.steps.data() ? " | " : "; ";
      text += to_string(step);
      if (step.after) text += fmt::format(" after {}.{}", step.after->block, step.after->position);
    }
  return text;
}

}  // namespace tutti::test
