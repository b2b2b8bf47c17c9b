#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/schedule/xml_specification.h>
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/box_table.h>

#include <fmt/core.h>

#include <memory>
#include <utility>

namespace tutti {
namespace {

/// Returns `read()`. If that throws an Error, throws its message again as a UsageError at `line`.
template <class Read>
auto with_error_line(const XmlDocument& document, int line, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    document.fail(line, error.diagnostics()[0].message, error.diagnostics()[0].help);
  }
}

std::string_view required_text(XmlDocument& document, pugi::xml_node node, const char* name) {
  const XmlElement element(document, node);
  if (const auto text = element.text(name)) return *text;
  document.fail(element.line(), fmt::format("<{}> needs the attribute {}", node.name(), name));
}

/// Rejects a <from>, <slice> or <to> that is repeated or in the wrong case. Ignoring such an
/// element would change the meaning of the file.
void check_reshard_element_names(const XmlDocument& document, pugi::xml_node extension) {
  for (const pugi::xml_node node : extension.children())
    for (const char* name : {"from", "slice", "to"})
      if (equals_ignore_case(node.name(), name) && node != extension.child(name))
        document.fail(document.line_of(node),
                      node.name() == std::string_view(name)
                          ? fmt::format("<{}> appears twice", name)
                          : fmt::format("<{}> must be spelled <{}>", node.name(), name));
}

/// Returns true if there is any element or attribute that only a reshard has. One is enough,
/// because a damaged reshard must be rejected, and never be read as a collective of equal chunks.
bool is_reshard(pugi::xml_node extension) {
  const auto is_reshard_element = [](pugi::xml_node node) {
    const std::string_view name = node.name();
    return name == "from" || name == "slice" || name == "to" || name == "input" ||
           (name == "output" && !node.attribute("strides").empty());
  };
  return !extension.find_node(is_reshard_element).empty();
}

Layout read_layout(XmlDocument& document, pugi::xml_node extension, const char* tag) {
  const pugi::xml_node node = extension.child(tag);
  if (node.empty())
    document.fail(document.line_of(extension), fmt::format("a reshard needs <{}>", tag));
  return with_error_line(document, document.line_of(node), [&] {
    return Layout::parse(required_text(document, node, "shape"),
                         required_text(document, node, "mesh"),
                         required_text(document, node, "placements"));
  });
}

Reshard read_reshard(XmlDocument& document, pugi::xml_node extension) {
  const Layout from = read_layout(document, extension, "from");
  const Layout to = read_layout(document, extension, "to");
  const pugi::xml_node slice = extension.child("slice");
  return with_error_line(
      document, document.line_of(slice.empty() ? extension.child("to") : slice), [&] {
        return Reshard(
            from, Slice(from.shape(), slice.empty() ? "..." : required_text(document, slice, "of")),
            to);
      });
}

Box read_box(XmlDocument& document, pugi::xml_node node) {
  const Sizes offset = parse_sizes(required_text(document, node, "offset"), "offset");
  const Sizes counts = parse_sizes(required_text(document, node, "counts"), "counts");
  const Sizes strides = parse_sizes(required_text(document, node, "strides"), "strides");
  if (offset.size() != 1 || counts.size() != strides.size())
    throw UsageError("a box has one offset, and a stride for each count");
  Box box{.offset = offset[0]};
  for (int axis = 0; axis < length(counts); ++axis)
    box.axes.push_back({counts[axis], strides[axis]});
  return box;
}

std::vector<BoxTable::Entry> read_boxes(XmlDocument& document, pugi::xml_node rank,
                                        const char* buffer, int parts) {
  const int rank_line = document.line_of(rank);
  std::vector<BoxTable::Entry> entries;
  for (const pugi::xml_node node : rank.children(buffer)) {
    const XmlElement element(document, node);
    if (element.integer("part", required) != length(entries))
      element.fail("part", fmt::format("is out of order: expected part {}", entries.size()));
    entries.push_back(
        {with_error_line(document, element.line(), [&] { return read_box(document, node); }),
         element.line()});
  }
  if (length(entries) != parts)
    document.fail(rank_line, fmt::format("this rank has {}, but boxes for {}",
                                         pluralize(parts, buffer), entries.size()));
  return entries;
}

void read_outputs(XmlDocument& document, pugi::xml_node node, int rank, Collective& collective) {
  for (const pugi::xml_node output_node : node.children("output")) {
    const XmlElement output(document, output_node);
    Sources sources;
    for (const pugi::xml_node source_node : output_node.children("source")) {
      const XmlElement source(document, source_node);
      sources.push_back({.rank = source.integer("rank", required),
                         .index = source.integer("part", required),
                         .ranks = source.integer("ranks").value_or(1)});
    }
    with_error_line(document, output.line(), [&] {
      collective.expect(rank, output.integer("part", required), std::move(sources));
    });
  }
}

}  // namespace

Collective read_specification(XmlDocument& document, pugi::xml_node node,
                              const Schedule& schedule) {
  const XmlElement element(document, node);
  if (element.integer("version", required) != extension_version)
    element.fail(
        "version",
        fmt::format("is not {}, the version that this release of tutti reads", extension_version),
        "use a later release");
  std::shared_ptr<BoxTable> table;
  check_reshard_element_names(document, node);
  if (is_reshard(node)) table = std::make_shared<BoxTable>(BoxTable{read_reshard(document, node)});

  std::vector<Parts> parts;
  for (const pugi::xml_node child : node.children("rank")) {
    const XmlElement rank(document, child);
    if (rank.integer("id", required) != std::ssize(parts))
      rank.fail("id", fmt::format("is out of order: expected rank {}", parts.size()));
    parts.push_back(
        {.input = rank.integer("inputs", required), .output = rank.integer("outputs", required)});
    if (table)
      table->ranks.push_back({read_boxes(document, child, "input", parts.back().input),
                              read_boxes(document, child, "output", parts.back().output)});
  }

  Collective collective = with_error_line(document, element.line(), [&] {
    const int chunks = element.integer("chunks", required);
    require(length(parts) == schedule.ranks,
            fmt::format("<tutti> has sizes for {}, but the schedule has {}",
                        pluralize(length(parts), "rank"), pluralize(schedule.ranks, "rank")));
    if (table) return Collective(table, chunks);
    return Collective(std::string(element.text("collective").value_or("custom")),
                      {.ranks = schedule.ranks, .chunks = chunks, .in_place = schedule.in_place},
                      std::move(parts));
  });
  for (int rank = 0; const pugi::xml_node child : node.children("rank"))
    read_outputs(document, child, rank++, collective);
  return collective;
}

}  // namespace tutti
