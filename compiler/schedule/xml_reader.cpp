#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/schedule/xml_document.h>
#include <tutti/compiler/schedule/xml_specification.h>
#include <tutti/dsl/limits.h>
#include <tutti/dsl/support/files.h>
#include <tutti/dsl/support/text.h>

#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <utility>

namespace tutti {
namespace {

constexpr std::array<std::string_view, 3> buffer_letters{"i", "o", "s"};

/// Reads `send` or `recv`, where -1 means no peer. The verifier checks any other value.
std::optional<int> read_peer(const XmlElement& block, const char* name) {
  const int value = block.integer(name, -1);
  return value == -1 ? std::nullopt : std::optional(value);
}

/// Reads the attributes named `buffer` and `offset`. If the step type does not use them (`used` is
/// false), returns a default address, and only checks that the MSCCL runtimes could parse them.
Address read_address(const XmlElement& step, bool used, const char* buffer, const char* offset) {
  if (used)
    return {static_cast<BufferKind>(step.choice(buffer, buffer_letters, required)),
            step.integer(offset, required)};
  step.skip(buffer, buffer_letters);
  step.skip(offset);
  return {};
}

Step read_step(const XmlElement& element) {
  Step step{.type = static_cast<StepType>(element.choice("type", step_type_names, required)),
            .line = element.line()};
  step.src = read_address(element, reads_src(step.type), "srcbuf", "srcoff");
  step.dst = read_address(element, writes_dst(step.type), "dstbuf", "dstoff");
  if (step.type == StepType::nop)
    element.skip("cnt");
  else
    step.count = element.integer("cnt", required);
  if (const int block = element.integer("depid", -1); block >= 0)
    step.after = {.block = block, .position = element.integer("deps", required)};
  else
    element.skip("deps");
  const int signals = element.integer("hasdep", 0);
  if (signals != 0 && signals != 1 && step.type != StepType::nop)
    element.note_syntax_issue("hasdep");
  step.signals = signals != 0;
  return step;
}

ThreadBlock read_block(XmlDocument& document, pugi::xml_node node) {
  const XmlElement element(document, node);
  if (const pugi::xml_node op = node.child("op"); !op.empty())
    document.fail(document.line_of(op), "this is the <op> dialect of 2021, which no runtime loads",
                  "generate the file again, with <step> elements");
  ThreadBlock block{.id = element.integer("id", required),
                    .send_peer = read_peer(element, "send"),
                    .recv_peer = read_peer(element, "recv"),
                    .channel = element.integer("chan", 0),
                    .line = element.line()};
  for (const pugi::xml_node child : node.children("step")) {
    const XmlElement step(document, child);
    const int number = step.integer("s", 0);
    if (number < 0) step.note_syntax_issue("s");
    block.numbered_steps = std::max(block.numbered_steps, std::min(number, INT_MAX - 1) + 1);
    block.steps.push_back(read_step(step));
  }
  return block;
}

Gpu read_gpu(XmlDocument& document, pugi::xml_node node) {
  const XmlElement element(document, node);
  Gpu gpu{.id = element.integer("id", required),
          .chunks = {element.integer("i_chunks", 0), element.integer("o_chunks", 0),
                     element.integer("s_chunks", 0)},
          .line = element.line()};
  for (const pugi::xml_node block : node.children("tb"))
    gpu.blocks.push_back(read_block(document, block));
  return gpu;
}

CollectiveKind read_collective_kind(const XmlElement& algo) {
  algo.skip("coll");
  const std::string_view written = trim(algo.text("coll").value_or("custom"));
  const std::optional<CollectiveKind> kind = parse_collective_kind(written);
  if (!kind) algo.fail("coll", "is unknown", suggest(collective_kind_names, written.substr(0, 40)));
  return *kind;
}

}  // namespace

Schedule parse_xml(std::string bytes, std::string file) {
  XmlDocument document(std::move(bytes), file);
  const pugi::xml_node root = document.root();
  const XmlElement algo(document, root);
  if (root.name() != std::string_view("algo"))
    document.fail(
        algo.line(),
        fmt::format("this is not a schedule: it begins with <{}>, not <algo>", root.name()));

  Schedule schedule{.name = std::optional<std::string>(algo.text("name")),
                    .protocol = static_cast<Protocol>(algo.choice("proto", protocol_names, 0)),
                    .kind = read_collective_kind(algo),
                    .spelling = std::string(algo.text("coll").value_or("")),
                    .in_place = algo.integer("inplace", 0) != 0,

                    .root = algo.integer("root"),
                    .min_bytes = algo.large_integer("minBytes"),
                    .max_bytes = algo.large_integer("maxBytes"),
                    .threads = algo.integer("nthreads"),
                    .file = std::move(file),
                    .line = algo.line()};
  if (const auto value = algo.integer("outofplace")) schedule.out_of_place = *value != 0;
  // Read the body before the required sizes. The 2021 dialect lacks those attributes, and its <op>
  // elements give the clearer error.
  for (const pugi::xml_node gpu : root.children("gpu"))
    schedule.gpus.push_back(read_gpu(document, gpu));
  schedule.channels = algo.integer("nchannels", required);
  schedule.chunks_per_loop = algo.integer("nchunksperloop", required);
  schedule.ranks = algo.integer("ngpus", required);
  if (const pugi::xml_node extension = root.child("tutti"); !extension.empty())
    schedule.specification = read_specification(document, extension, schedule);
  schedule.syntax_issue = document.syntax_issue();
  return schedule;
}

Schedule read_xml(const std::string& path) {
  return parse_xml(read_file(path, limits::xml_bytes), path);
}

}  // namespace tutti
