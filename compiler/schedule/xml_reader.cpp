#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/schedule/xml_document.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {
namespace {

constexpr std::array<std::string_view, 3> buffer_letters{"i", "o", "s"};

/// The format writes -1 for "no peer". Any other number is left for the verifier to judge.
std::optional<int> peer(const XmlElement& block, const char* name) {
  const std::optional<int> value = block.integer(name);
  return value == -1 ? std::nullopt : value;
}

std::optional<bool> flag(const XmlElement& element, const char* name) {
  const std::optional<int> value = element.integer(name);
  return value ? std::optional(*value != 0) : std::nullopt;
}

Address read_address(const XmlElement& step, const char* buffer, const char* offset) {
  return {.buffer = static_cast<BufferKind>(step.required_choice(buffer, buffer_letters)),
          .offset = step.required_integer(offset)};
}

/// A field that the step does not use means nothing, so it is not read.
Step read_step(const XmlElement& element) {
  Step step{.type = static_cast<StepType>(element.required_choice("type", step_type_names)),
            .line = element.line()};
  if (reads_src(step.type)) step.src = read_address(element, "srcbuf", "srcoff");
  if (writes_dst(step.type)) step.dst = read_address(element, "dstbuf", "dstoff");
  if (step.type != StepType::nop) step.count = element.required_integer("cnt");
  if (const int block = element.integer("depid").value_or(-1); block >= 0)
    step.after = {.block = block, .position = element.required_integer("deps")};
  step.signals = flag(element, "hasdep").value_or(false);
  return step;
}

ThreadBlock read_block(const XmlDocument& document, pugi::xml_node node) {
  const XmlElement element(document, node);
  if (const pugi::xml_node op = node.child("op"))
    document.fail(document.line_of(op), "this is the <op> dialect of 2021, which no runtime loads",
                  "generate the file again, with <step> elements");
  ThreadBlock block{.id = element.required_integer("id"),
                    .send_peer = peer(element, "send"),
                    .recv_peer = peer(element, "recv"),
                    .channel = element.integer("chan").value_or(0),
                    .line = element.line()};
  for (const pugi::xml_node step : node.children("step"))
    block.steps.push_back(read_step({document, step}));
  return block;
}

Gpu read_gpu(const XmlDocument& document, pugi::xml_node node) {
  const XmlElement element(document, node);
  Gpu gpu{
      .id = element.required_integer("id"),
      .chunks = {element.integer("i_chunks").value_or(0), element.integer("o_chunks").value_or(0),
                 element.integer("s_chunks").value_or(0)},
      .line = element.line()};
  for (const pugi::xml_node block : node.children("tb"))
    gpu.blocks.push_back(read_block(document, block));
  return gpu;
}

Collective read_specification(const XmlDocument& document, pugi::xml_node node,
                              const Schedule& schedule) {
  const XmlElement element(document, node);
  if (element.required_integer("version") != extras_version)
    element.fail("version", fmt::format("is not {}, which this tutti reads", extras_version),
                 "use a later release");
  std::vector<Parts> parts;
  for (const pugi::xml_node child : node.children("rank")) {
    const XmlElement rank(document, child);
    if (rank.required_integer("id") != std::ssize(parts))
      rank.fail("id", fmt::format("stands where rank {} should", parts.size()));
    parts.push_back(
        {.input = rank.required_integer("inputs"), .output = rank.required_integer("outputs")});
  }

  int line = element.line();
  try {
    Collective collective(std::string(element.text("collective").value_or("custom")),
                          {.ranks = schedule.ranks,
                           .chunks = element.required_integer("chunks"),
                           .in_place = schedule.in_place},
                          std::move(parts));
    int rank = 0;
    for (const pugi::xml_node rank_node : node.children("rank")) {
      for (const pugi::xml_node output_node : rank_node.children("output")) {
        const XmlElement output(document, output_node);
        Sources sources;
        for (const pugi::xml_node source_node : output_node.children("source")) {
          const XmlElement source(document, source_node);
          sources.push_back({.rank = source.required_integer("rank"),
                             .index = source.required_integer("part"),
                             .ranks = source.integer("ranks").value_or(1)});
        }
        line = output.line();
        collective.expect(rank, output.required_integer("part"), std::move(sources));
      }
      ++rank;
    }
    return collective;
  } catch (const ProgramError& error) {
    document.fail(line, error.diagnostics()[0].message);
  }
}

Pattern read_pattern(const XmlElement& algo) {
  const std::string_view written = trim(algo.text("coll").value_or("custom"));
  const std::optional<Pattern> pattern = find_pattern(written);
  if (!pattern) algo.fail("coll", "is unknown", suggest(pattern_names, written));
  return *pattern;
}

}  // namespace

Schedule parse_xml(std::string bytes, std::string file) {
  const XmlDocument document(std::move(bytes), file);
  const pugi::xml_node root = document.root();
  const XmlElement algo(document, root);
  if (root.name() != std::string_view("algo"))
    document.fail(
        algo.line(),
        fmt::format("this is not a schedule: it begins with <{}>, not <algo>", root.name()));

  Schedule schedule{
      .name = std::optional<std::string>(algo.text("name")),
      .protocol = static_cast<Protocol>(algo.choice("proto", protocol_names).value_or(0)),
      .pattern = read_pattern(algo),
      .in_place = flag(algo, "inplace").value_or(false),
      .out_of_place = flag(algo, "outofplace"),
      .root = algo.integer("root"),
      .min_bytes = algo.large_integer("minBytes"),
      .max_bytes = algo.large_integer("maxBytes"),
      .file = std::move(file),
      .line = algo.line()};
  // The body comes first: an older dialect lacks the sizes, and is better told by its steps.
  for (const pugi::xml_node gpu : root.children("gpu"))
    schedule.gpus.push_back(read_gpu(document, gpu));
  schedule.channels = algo.required_integer("nchannels");
  schedule.chunks_per_loop = algo.required_integer("nchunksperloop");
  schedule.ranks = algo.required_integer("ngpus");
  if (const pugi::xml_node extras = root.child("tutti"); !extras.empty())
    schedule.specification = read_specification(document, extras, schedule);
  return schedule;
}

Schedule read_xml(const std::string& path) {
  return parse_xml(read_file(path, limits::xml_bytes), path);
}

}  // namespace tutti
