// Binds tensor layouts and reshards.
#include <tutti/dsl/support/index.h>
#include <tutti/dsl/tensor/draw.h>
#include <tutti/dsl/tensor/layout_numbering.h>
#include <tutti/dsl/tensor/partition.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/tools/python/bindings.h>

#include <fmt/format.h>

#include <map>

namespace tutti::python {
namespace {

nb::tuple to_tuple(const Sizes& sizes) { return nb::tuple(nb::cast(sizes)); }

Layout shift_ranks(const Layout& layout, int offset) {
  std::vector<int> ranks = layout.mesh().ranks();
  for (int& rank : ranks) rank += offset;
  return {layout.shape(), Mesh(layout.mesh().shape(), ranks), layout.placements()};
}

/// Returns the tables of `draw` as HTML, in which cells with the same ranks have the same color. It
/// has only inline styles, so that it cannot affect the rest of a notebook. The tables hold only
/// numbers and tutti's own words, so nothing needs escaping. Returns nullopt if they are too large.
std::optional<std::string> to_html(const Layout& layout) {
  constexpr double max_ranks = 4096;
  if (drawn_ranks(layout) > max_ranks) return std::nullopt;
  const auto [tables, notes] = tabulate(layout);
  std::map<std::string, int> colors;
  const auto format_cell = [&](const std::string& text, bool is_heading) {
    if (is_heading)
      return fmt::format(R"(<th style="text-align:center;padding:0.4em">{}</th>)", text);
    constexpr int hue_step = 137;  // In degrees. Consecutive colors are far apart.
    const int color = colors.try_emplace(text, length(colors)).first->second;
    return fmt::format(R"(<td style="text-align:center;padding:0.8em;color:#000;)"
                       R"(border:1px solid #888;background:hsl({},65%,85%);">{}</td>)",
                       color * hue_step % 360, text);
  };

  std::string html =
      fmt::format("<div><p>{}: the ranks that hold each region</p>", to_string(layout));
  for (const auto& [title, rows] : tables) {
    html += R"(<table style="border-collapse:collapse">)";
    if (!title.empty()) html += fmt::format("<caption>{}</caption>", title);
    for (int row = 0; row < length(rows); ++row) {
      html += "<tr>";
      for (int column = 0; column < length(rows[row]); ++column)
        html += format_cell(rows[row][column], row == 0 || column == 0);
      html += "</tr>";
    }
    html += "</table>";
  }
  for (const std::string& note : notes) html += fmt::format("<p>{}</p>", note);
  return html + "</div>";
}

}  // namespace

void bind_layouts(nb::module_& module) {
  nb::class_<Layout>(module, "Layout")
      .def(nb::new_(&Layout::parse), "shape"_a, "mesh"_a, "placements"_a)
      .def_prop_ro("shape", [](const Layout& layout) { return to_tuple(layout.shape()); })
      .def_prop_ro("placements",
                   [](const Layout& layout) { return to_string(layout.placements()); })
      .def(
          "local_shape",
          [](const Layout& layout, int rank) { return to_tuple(layout.local_shape(rank)); },
          "rank"_a)
      .def(
          "ranges",
          [](const Layout& layout, int rank, int dim) {
            if (dim < 0 || dim >= std::ssize(layout.shape()))
              throw UsageError(fmt::format("{} has no dimension {}", to_string(layout), dim));
            std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
            for (const auto [start, stop] : layout.ranges(rank, dim))
              ranges.emplace_back(start, stop);
            return ranges;
          },
          "rank"_a, "dim"_a)
      .def("_nonempty_shape",
           [](const Layout& layout, int rank) {
             return layout.local_elements(rank) > 0
                        ? std::optional(to_tuple(layout.local_shape(rank)))
                        : std::nullopt;
           })
      .def("_shifted", shift_ranks)
      .def("__eq__", &Layout::operator==, nb::is_operator())
      .def("__hash__", [](const Layout& layout) { return LayoutHash()(layout); })
      .def("draw", [](const Layout& layout) { return draw(layout); })
      .def("_repr_html_", to_html)
      .def("__repr__", [](const Layout& layout) { return "<Layout " + to_string(layout) + ">"; });

  nb::class_<Reshard>(module, "Reshard")
      .def(nb::init<Layout, Layout>())
      .def_static("sliced",
                  [](const Layout& source, const std::string& slice) {
                    return make_reshard(source, {.slice = slice});
                  })
      .def_static("reshaped",
                  [](const Layout& source, const Layout& target) {
                    return Reshard(source, Slice(source.shape()), target);
                  })
      .def_prop_ro("source", &Reshard::from)
      .def_prop_ro("target", &Reshard::to)
      .def_prop_ro("reduces", [](const Reshard& reshard) { return reshard.op().has_value(); })
      .def_prop_ro("picks", [](const Reshard& reshard) {
        std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>> picks;
        for (const Slice::Pick& pick : reshard.slice().picks())
          picks.emplace_back(pick.start, pick.count, pick.step);
        return picks;
      });
}

}  // namespace tutti::python
