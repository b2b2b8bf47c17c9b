// Binds the descriptions of a transfer, and its schedule. c10d/module.cpp runs transfers.
#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transfer/tables.h>
#include <tutti/runtime/transfer_schedule.h>
#include <tutti/tools/python/bindings.h>

#include <fmt/format.h>

#include <algorithm>

namespace tutti::python {
namespace {

TensorExpr apply_index(const TensorExpr& expr, int dim, nb::handle index) {
  const auto integer = [](nb::handle value, std::int64_t fallback) {
    if (!value.is_none() && !nb::try_cast(value, fallback))
      throw nb::type_error("an index must be an integer, a slice of integers or ...");
    return fallback;
  };
  if (index.is_none()) throw nb::type_error("None is no index here: use TensorExpr.stack");
  if (!nb::isinstance<nb::slice>(index)) return expr.select(dim, integer(index, 0));
  return expr.slice(dim, integer(index.attr("start"), 0),
                    integer(index.attr("stop"), TensorExpr::end), integer(index.attr("step"), 1));
}

// An integer removes its dimension, so the indices apply in an order that keeps the numbers of the
// remaining ones. Those after the ellipsis count from the end.
TensorExpr get_item(TensorExpr expr, nb::handle key) {
  const auto indices =
      nb::isinstance<nb::tuple>(key) ? nb::cast<std::vector<nb::handle>>(key) : std::vector{key};
  const auto ellipsis = static_cast<int>(
      std::ranges::find(indices, nb::ellipsis().ptr(), &nb::handle::ptr) - indices.begin());
  for (int dim = ellipsis - 1; dim >= 0; --dim) expr = apply_index(expr, dim, indices[dim]);
  for (int position = ellipsis + 1; position < length(indices); ++position)
    expr = apply_index(expr, position - length(indices), indices[position]);
  return expr;
}

void bind_tensor_expr(nb::module_& module) {
  nb::class_<TensorExpr> type(module, "TensorExpr");
  type.def(nb::init_implicit<std::string>(), "name"_a)
      .def_static("cat", &TensorExpr::cat, "parts"_a, "dim"_a = 0, nb::kw_only(), "shards"_a = 1)
      .def_static("stack", &TensorExpr::stack, "parts"_a, "dim"_a = 0)
      .def("__getitem__", get_item, "key"_a.none())
      .def("transpose", &TensorExpr::transpose, "dim0"_a, "dim1"_a)
      .def("pad", &TensorExpr::pad, "dim"_a, "size"_a)
      .def(
          "repeat_interleave",
          [](const TensorExpr& expr, std::int64_t repeats, int dim, std::int64_t block_size) {
            return expr.repeat_interleave(dim, repeats, block_size);
          },
          "repeats"_a, "dim"_a, nb::kw_only(), "block_size"_a = 1);
  // No index is out of range before planning, so iterating with __getitem__ would never end.
  type.attr("__iter__") = nb::none();
}

void init_tensor_desc(TensorDesc* self, std::string name, Layout layout, std::string_view type,
                      std::optional<TensorExpr> value, std::string opaque_type, bool infers_mesh) {
  new (self) TensorDesc{std::move(name),
                        std::move(layout),
                        parse_enum<DataType>(data_type_names, type, "data type"),
                        std::move(value),
                        std::move(opaque_type),
                        infers_mesh};
}

void init_schedule(TransferSchedule* self, const std::vector<TensorDesc>& sources,
                   const std::vector<TensorDesc>& targets, std::optional<Topology> topology,
                   bool allow_unused_sources) {
  new (self) TransferSchedule(sources, targets, {std::move(topology), allow_unused_sources});
}

}  // namespace

void bind_transfer(nb::module_& module) {
  bind_tensor_expr(module);
  nb::class_<TensorDesc>(module, "TensorDesc")
      .def("__init__", init_tensor_desc, "name"_a, "layout"_a, "dtype"_a = "f32",
           "value"_a = nb::none(), nb::kw_only(), "opaque_type"_a = "", "infer_mesh"_a = false);
  nb::class_<TransferTraffic>(module, "TransferTraffic")
      .def_ro("sent_bytes", &TransferTraffic::sent_bytes)
      .def_ro("received_bytes", &TransferTraffic::received_bytes)
      .def_ro("received_inter_node_bytes", &TransferTraffic::received_inter_node_bytes)
      .def_ro("local_bytes", &TransferTraffic::local_bytes)
      .def("__repr__", [](const TransferTraffic& traffic) {
        return fmt::format("<TransferTraffic: {} bytes sent, {} received, {} local>",
                           traffic.sent_bytes, traffic.received_bytes, traffic.local_bytes);
      });
  nb::class_<TransferSchedule>(module, "TransferSchedule")
      .def("__init__", init_schedule, "sources"_a, "targets"_a, nb::kw_only(),
           "topology"_a = nb::none(), "allow_unused_sources"_a = false)
      .def_prop_ro("traffic", &TransferSchedule::traffic, nb::rv_policy::copy)
      .def_prop_ro("_target_names", [](const TransferSchedule& schedule) {
        std::vector<std::string> names;
        for (const TransferTensor& target : schedule.tables().spec.targets)
          names.push_back(target.name);
        return names;
      });
}

}  // namespace tutti::python
