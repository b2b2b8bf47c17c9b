// Binds the DSL. Each call passes the Python line that made it, and keeps the GIL, which guards the
// program that it changes.
#include <tutti/programs/ordered_sum.h>
#include <tutti/programs/registry.h>
#include <tutti/tools/python/bindings.h>
#include <tutti/tools/python/caller.h>

#include <fmt/format.h>

namespace tutti::python {
namespace {

using Hint = std::optional<int>;
using SendIndex = decltype(SendTo::index);

/// One size for all ranks, or a size for each.
using PartCounts = std::variant<int, std::vector<int>>;

Collective custom_collective(const std::string& name, int ranks, int chunks, bool in_place,
                             const PartCounts& inputs, const PartCounts& outputs) {
  const CollectiveConfig config{.ranks = ranks, .chunks = chunks, .in_place = in_place};
  // This checks the number of ranks before a list of that length is made.
  std::vector<Parts> parts(Collective(name, config, Parts{}, caller()).ranks());
  for (const auto& [counts, buffer] :
       {std::pair{&inputs, &Parts::input}, {&outputs, &Parts::output}}) {
    const auto* by_rank = std::get_if<std::vector<int>>(counts);
    if (by_rank != nullptr)
      require(std::ssize(*by_rank) == ranks,
              fmt::format("buffer sizes are given for {}, but the collective has {}",
                          pluralize(std::ssize(*by_rank), "rank"), ranks),
              caller());
    for (int rank = 0; rank < ranks; ++rank)
      parts[rank].*buffer = by_rank != nullptr ? (*by_rank)[rank] : std::get<int>(*counts);
  }
  return {name, config, std::move(parts), caller()};
}

void bind_collectives(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def(nb::init<int, int, int>(), "rank"_a, "index"_a = 0, nb::kw_only(), "ranks"_a = 1)
      .def_ro("rank", &Source::rank)
      .def_ro("index", &Source::index)
      .def_ro("ranks", &Source::ranks)
      .def("__repr__", [](const Source& self) {
        return fmt::format("Source({}, {}, ranks={})", self.rank, self.index, self.ranks);
      });
  nb::class_<Collective>(module, "Collective")
      .def(nb::new_(&custom_collective), "name"_a, "ranks"_a, nb::kw_only(), "chunks"_a = 1,
           "in_place"_a = false, "input_parts"_a = 1, "output_parts"_a = 1)
      .def(
          "expect",
          [](Collective& self, int rank, int part, Sources sources) {
            self.expect(rank, part, std::move(sources), caller());
          },
          "rank"_a, "part"_a, "sources"_a)
      .def_prop_ro("name", &Collective::name)
      .def_prop_ro("ranks", &Collective::ranks)
      .def_prop_ro("in_place", &Collective::in_place)
      .def_prop_ro("chunks", [](const Collective& self) { return self.config().chunks; })
      .def_prop_ro("root",
                   [](const Collective& self) {
                     return has_root(self.kind()) ? std::optional(self.config().root)
                                                  : std::nullopt;
                   })
      .def("__repr__", [](const Collective& self) {
        return fmt::format("<Collective {} on {}>", to_string(self),
                           pluralize(self.ranks(), "rank"));
      });

  for (int number = 0; number < static_cast<int>(CollectiveKind::custom); ++number) {
    const auto kind = static_cast<CollectiveKind>(number);
    const std::string function(name(kind));
    const auto make = [kind](int ranks, int chunks, bool in_place, int root = 0) {
      return Collective(kind, {ranks, chunks, in_place, root}, caller());
    };
    if (has_root(kind))
      module.def(function.c_str(), make, "ranks"_a, nb::kw_only(), "chunks"_a = 1,
                 "in_place"_a = false, "root"_a = 0);
    else
      module.def(
          function.c_str(),
          [make](int ranks, int chunks, bool in_place) { return make(ranks, chunks, in_place); },
          "ranks"_a, nb::kw_only(), "chunks"_a = 1, "in_place"_a = false);
  }
}

void bind_chunks(nb::module_& module) {
  const nb::class_<Append> append_type(module, "Append");
  module.attr("append") = Append{};

  nb::class_<Buffer>(module, "Buffer")
      .def(
          "chunk",
          [](const Buffer& self, int rank, int index, int count) {
            return self.chunk(rank, index, {count}, caller());
          },
          "rank"_a, "index"_a, "count"_a = 1)
      .def(
          "size", [](const Buffer& self, int rank) { return self.size(rank, caller()); }, "rank"_a)
      .def_prop_ro("name", &Buffer::name)
      .def("__eq__", &Buffer::operator==, nb::is_operator())
      .def("__hash__", [](const Buffer& self) { return std::hash<std::string>()(self.name()); })
      .def("__repr__", [](const Buffer& self) { return "<Buffer " + self.name() + ">"; });

  nb::class_<Chunk>(module, "Chunk")
      .def(
          "send",
          [](const Chunk& self, int to, const std::optional<Buffer>& buffer, SendIndex index,
             Hint channel, Hint send_block, Hint recv_block) {
            return self.send({to, buffer, index, channel, send_block, recv_block}, caller());
          },
          "to"_a, "buffer"_a = nb::none(), "index"_a = nb::none(), nb::kw_only(),
          "channel"_a = nb::none(), "send_block"_a = nb::none(), "recv_block"_a = nb::none())
      .def(
          "reduce",
          [](const Chunk& self, int into, const std::optional<Buffer>& buffer, Hint index,
             Hint channel, Hint send_block, Hint recv_block) {
            return self.reduce({into, buffer, index, channel, send_block, recv_block}, caller());
          },
          "into"_a, "buffer"_a = nb::none(), "index"_a = nb::none(), nb::kw_only(),
          "channel"_a = nb::none(), "send_block"_a = nb::none(), "recv_block"_a = nb::none())
      .def(
          "split", [](const Chunk& self, int pieces) { return self.split(pieces, caller()); },
          "pieces"_a)
      .def(
          "join", [](const Chunk& self, const Chunk& other) { return self.join(other, caller()); },
          "neighbor"_a)
      .def_prop_ro("rank", &Chunk::rank)
      .def_prop_ro("buffer", &Chunk::buffer, nb::rv_policy::copy)
      .def_prop_ro("index", &Chunk::index)
      .def_prop_ro("count", &Chunk::count)
      .def("__repr__", [](const Chunk& self) {
        return fmt::format("<Chunk rank {} {}[{}:{}]>", self.rank(), self.buffer().name(),
                           self.index(), self.index() + self.count());
      });
}

void bind_program(nb::module_& module) {
  using Text = const std::optional<std::string>&;
  nb::class_<Program>(module, "Program")
      .def(
          "__init__",
          [](Program* self, const Collective& collective) {
            new (self) Program(collective, caller());
          },
          "collective"_a)
      .def_prop_ro("collective", &Program::collective, nb::rv_policy::copy)
      .def_prop_ro("input", &Program::input)
      .def_prop_ro("output", &Program::output)
      .def(
          "scratch",
          [](Program& self, std::string_view name) { return self.scratch(name, caller()); },
          "name"_a)
      .def("__repr__",
           [](const Program& self) {
             return fmt::format("<Program for {} on {}>", to_string(self.collective()),
                                pluralize(self.collective().ranks(), "rank"));
           })
      .def("phase", &Program::phase, "label"_a)
      .def(
          "defaults",
          [](Program& self, Text name, std::optional<int> instances, Text protocol, Text target,
             const std::optional<Size>& min_bytes, const std::optional<Size>& max_bytes) {
            self.defaults(
                make_compile_options(name, instances, protocol, target, min_bytes, max_bytes),
                caller());
          },
          nb::kw_only(), "name"_a = nb::none(), "instances"_a = nb::none(),
          "protocol"_a = nb::none(), "target"_a = nb::none(), "min_bytes"_a = nb::none(),
          "max_bytes"_a = nb::none());

  module.def(
      "require",
      [](nb::handle condition, std::string_view message) {
        require(static_cast<bool>(nb::bool_(condition)), message, caller());
      },
      "condition"_a.none(), "message"_a);
  module.def(
      "ordered_sum",
      [](const std::vector<Chunk>& terms, int to, const std::optional<Buffer>& buffer,
         SendIndex index, Hint channel, Hint send_block, Hint recv_block) {
        return ordered_sum(terms, {to, buffer, index, channel, send_block, recv_block}, caller());
      },
      "terms"_a, "to"_a, "buffer"_a = nb::none(), "index"_a = nb::none(), nb::kw_only(),
      "channel"_a = nb::none(), "send_block"_a = nb::none(), "recv_block"_a = nb::none());
  module.def(
      "node_sums",
      [](Program& program, const Topology& topology, int index, int rail, Hint owner) {
        return node_sums(program, topology, index, rail, owner, caller());
      },
      "program"_a, "topology"_a, "index"_a, "rail"_a, "owner"_a = nb::none());
}

void bind_registry(nb::module_& module) {
  nb::class_<ProgramEntry>(module, "BuiltInProgram")
      .def_ro("name", &ProgramEntry::name)
      .def_ro("summary", &ProgramEntry::summary)
      .def_prop_ro("parameters",
                   [](const ProgramEntry& self) {
                     nb::list parameters;
                     for (const auto& [name, value, help] : self.parameters)
                       parameters.append(nb::make_tuple(name, value, help));
                     return parameters;
                   })
      .def("record", &ProgramEntry::record, ReleaseGil());
  module.def("all_programs", all_programs, nb::rv_policy::copy);
  module.def("find_program", find_program, nb::rv_policy::copy);
}

}  // namespace

void bind_dsl(nb::module_& module) {
  bind_collectives(module);
  bind_chunks(module);
  bind_program(module);
  bind_registry(module);
}

}  // namespace tutti::python
