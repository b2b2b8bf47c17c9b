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

/// Gives the line to an error that knows none.
template <class Read>
auto at_line(const XmlDocument& document, int line, Read read) {
  try {
    return read();
  } catch (const Error& error) {
    document.fail(line, error.diagnostics()[0].message, error.diagnostics()[0].help);
  }
}

std::string_view needed_text(XmlDocument& document, pugi::xml_node node, const char* name) {
  const XmlElement element(document, node);
  if (const auto text = element.text(name)) return *text;
  document.fail(element.line(), fmt::format("<{}> needs the attribute {}", node.name(), name));
}

/// A layout or a slice that was passed over would change what the file means.
void check_names(const XmlDocument& document, pugi::xml_node extras) {
  for (const pugi::xml_node node : extras.children())
    for (const char* name : {"from", "slice", "to"})
      if (same_name(node.name(), name) && node != extras.child(name))
        document.fail(document.line_of(node),
                      node.name() == std::string_view(name)
                          ? fmt::format("<{}> stands twice", name)
                          : fmt::format("<{}> must be spelt <{}>", node.name(), name));
}

/// Any trace will do, since boxes must never be taken for equal ranges.
bool is_reshard(pugi::xml_node extras) {
  const auto is_trace = [](pugi::xml_node node) {
    const std::string_view name = node.name();
    return name == "from" || name == "slice" || name == "to" || name == "input" ||
           (name == "output" && !node.attribute("strides").empty());
  };
  return !extras.find_node(is_trace).empty();
}

Layout read_layout(XmlDocument& document, pugi::xml_node extras, const char* end) {
  const pugi::xml_node node = extras.child(end);
  if (node.empty())
    document.fail(document.line_of(extras), fmt::format("a reshard needs <{}>", end));
  return at_line(document, document.line_of(node), [&] {
    return Layout::parse(needed_text(document, node, "shape"), needed_text(document, node, "mesh"),
                         needed_text(document, node, "placements"));
  });
}

Reshard read_reshard(XmlDocument& document, pugi::xml_node extras) {
  const Layout from = read_layout(document, extras, "from");
  const Layout to = read_layout(document, extras, "to");
  const pugi::xml_node slice = extras.child("slice");
  return at_line(document, document.line_of(slice.empty() ? extras.child("to") : slice), [&] {
    return Reshard(
        from, Slice(from.shape(), slice.empty() ? "..." : needed_text(document, slice, "of")), to);
  });
}

Box read_box(XmlDocument& document, pugi::xml_node node) {
  const Sizes offset = parse_sizes(needed_text(document, node, "offset"), "offset");
  const Sizes counts = parse_sizes(needed_text(document, node, "counts"), "counts");
  const Sizes strides = parse_sizes(needed_text(document, node, "strides"), "strides");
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
      element.fail("part", fmt::format("stands where part {} should", entries.size()));
    entries.push_back({at_line(document, element.line(), [&] { return read_box(document, node); }),
                       element.line()});
  }
  if (length(entries) != parts)
    document.fail(rank_line, fmt::format("this rank has {}, but a box for {}",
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
    at_line(document, output.line(),
            [&] { collective.expect(rank, output.integer("part", required), std::move(sources)); });
  }
}

}  // namespace

Collective read_specification(XmlDocument& document, pugi::xml_node node,
                              const Schedule& schedule) {
  const XmlElement element(document, node);
  if (element.integer("version", required) != extras_version)
    element.fail("version", fmt::format("is not {}, which this tutti reads", extras_version),
                 "use a later release");
  std::shared_ptr<BoxTable> table;
  check_names(document, node);
  if (is_reshard(node)) table = std::make_shared<BoxTable>(BoxTable{read_reshard(document, node)});

  std::vector<Parts> parts;
  for (const pugi::xml_node child : node.children("rank")) {
    const XmlElement rank(document, child);
    if (rank.integer("id", required) != std::ssize(parts))
      rank.fail("id", fmt::format("stands where rank {} should", parts.size()));
    parts.push_back(
        {.input = rank.integer("inputs", required), .output = rank.integer("outputs", required)});
    if (table)
      table->ranks.push_back({read_boxes(document, child, "input", parts.back().input),
                              read_boxes(document, child, "output", parts.back().output)});
  }

  Collective collective = at_line(document, element.line(), [&] {
    const int chunks = element.integer("chunks", required);
    require(length(parts) == schedule.ranks,
            fmt::format("there are sizes for {}, but {}", pluralize(length(parts), "rank"),
                        pluralize(schedule.ranks, "rank")));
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
