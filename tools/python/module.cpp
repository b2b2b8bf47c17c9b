// The extension module tutti._native. The Python files of the package wrap it in the public API.
#include <tutti/dsl/support/text.h>
#include <tutti/programs/reshard/reshard.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/tools/python/arrays.h>

#include <fmt/format.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <mutex>

namespace tutti::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

/// Returns the enumerator called `text`. Throws a UsageError, with a suggestion, if there is none.
template <class Enum, std::size_t count>
Enum parse_enum(const std::array<std::string_view, count>& names, std::string_view text,
                std::string_view what) {
  const auto found = std::ranges::find(names, text);
  if (found == names.end())
    throw UsageError(fmt::format("unknown {} '{}'", what, text), suggest(names, text));
  return static_cast<Enum>(found - names.begin());
}

/// A communicator with a mutex. Calls release the GIL, so without the mutex two Python threads
/// could use the communicator at once.
class Handle {
 public:
  explicit Handle(Communicator communicator) : communicator_(std::move(communicator)) {}

  /// Calls `work` with the communicator, with the GIL released. Throws a UsageError if the
  /// communicator is closed, or in use by another thread.
  template <class Work>
  auto use(Work work) {
    const nb::gil_scoped_release released;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) throw UsageError("another thread is in a call on this communicator");
    if (!communicator_) throw UsageError("the communicator is closed");
    return work(*communicator_);
  }

  void close() {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(mutex_);
    communicator_.reset();
  }

  Backend backend() const { return backend_; }

 private:
  std::mutex mutex_;
  std::optional<Communicator> communicator_;
  Backend backend_ = communicator_ ? communicator_->backend() : Backend::cpu;
};

Handle* join(int rank, int ranks, const nb::callable& allgather, std::string_view backend,
             double timeout, std::vector<int> gpus, bool accumulate_in_f32) {
  const auto gather = [&](std::span<const std::byte> local, std::span<std::byte> all) {
    const nb::gil_scoped_acquire held;
    const auto joined = nb::cast<nb::bytes>(allgather(nb::bytes(local.data(), local.size())));
    if (joined.size() != all.size())
      throw UsageError(fmt::format("allgather gave {} bytes, but {} ranks have {}", joined.size(),
                                   ranks, all.size()));
    std::copy_n(static_cast<const std::byte*>(joined.data()), all.size(), all.begin());
  };
  const CommunicatorOptions options{
      .backend = parse_enum<Backend>(backend_names, backend, "backend"),
      .timeout = std::chrono::duration<double>(timeout),
      .gpus = std::move(gpus),
      .accumulate_in_f32 = accumulate_in_f32};
  const nb::gil_scoped_release released;
  return new Handle(Communicator::from_allgather(rank, ranks, gather, options));
}

void call(Handle& handle, std::string_view collective, nb::handle input, nb::handle output,
          std::optional<std::string_view> op, int root) {
  const auto kind = parse_enum<CollectiveKind>(collective_kind_names, collective, "collective");
  const CallOptions options{.op = parse_enum<Op>(op_names, op.value_or("sum"), "operation"),
                            .root = root};
  const Arrays arrays(input, output, op ? ElementUse::numbers : ElementUse::bytes,
                      handle.backend());
  handle.use([&](Communicator& comm) {
    // The call checks this too, but its error would fail the communicator.
    check_reduction(comm.rank(), arrays.input().type, options.op);
    comm.call(kind, arrays.input(), arrays.output(), options);
  });
}

void run(Handle& handle, const Plan& plan, nb::handle input, nb::handle output,
         std::optional<std::string_view> op, std::optional<std::int64_t> part_count,
         bool only_moves) {
  RunOptions options{.part_count = part_count};
  if (op) options.op = parse_enum<Op>(op_names, *op, "operation");
  const Arrays arrays(input, output, only_moves ? ElementUse::elements : ElementUse::numbers,
                      handle.backend());
  const bool has_type = !input.is_none() || !output.is_none();
  handle.use([&](Communicator& comm) {
    // As in `call`, so that the communicator that DTensors share stays usable.
    if (const std::optional<Op> reduction = plan.reshard_op(); reduction && has_type)
      check_reduction(comm.rank(), arrays.input().type, *reduction);
    comm.run(plan, arrays.input(), arrays.output(), options);
  });
}

/// Wraps a Communicator method whose arguments need no conversion, so that it runs without the GIL.
template <class Result, class... Arguments>
auto without_gil(Result (Communicator::*method)(Arguments...)) {
  return [method](Handle& handle, Arguments... arguments) {
    return handle.use([&](Communicator& comm) { return (comm.*method)(arguments...); });
  };
}

void bind_communicator(nb::module_& module) {
  nb::class_<Plan>(module, "Plan").def_prop_ro("collective", [](const Plan& plan) {
    return to_string(plan.collective());
  });
  nb::class_<Handle>(module, "Handle")
      .def_static("join", join)
      .def("close", &Handle::close)
      .def("describe",
           [](Handle& handle) {
             return handle.use([](const Communicator& comm) {
               return std::tuple(comm.rank(), comm.ranks(), name(comm.backend()));
             });
           })
      .def("split",
           [](Handle& handle, int color, int key) {
             return handle.use(
                 [&](Communicator& comm) { return new Handle(comm.split(color, key)); });
           })
      .def("barrier", without_gil(&Communicator::barrier))
      .def("synchronize", without_gil(&Communicator::synchronize))
      .def(
          "use_stream",
          [](Handle& handle, std::uintptr_t stream) {
            handle.use([&](Communicator& comm) { comm.use_stream(std::bit_cast<Stream>(stream)); });
          })
      .def(
          "load",
          [](Handle& handle, const std::string& path, std::optional<bool> in_place) {
            return handle.use([&](Communicator& comm) { return comm.load(path, {in_place}); });
          },
          "path"_a, "in_place"_a.none())
      .def("load_folder", without_gil(&Communicator::load_folder))
      .def("load_reshard", without_gil<Plan, const Reshard&>(&Communicator::load))
      .def("call", call, "collective"_a, "input"_a.none(), "output"_a.none(), "op"_a.none(),
           "root"_a)
      .def("run", run, "plan"_a, "input"_a.none(), "output"_a.none(), "op"_a.none(),
           "part_count"_a.none(), "only_moves"_a);
}

nb::tuple to_tuple(const Sizes& sizes) { return nb::tuple(nb::cast(sizes)); }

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

void bind_errors(nb::module_& module) {
  const nb::exception<Error> base(module, "Error", PyExc_RuntimeError);
  const nb::exception<ProgramError> program(module, "ProgramError", base);
  const nb::exception<UsageError> usage(module, "UsageError", base);
  const nb::exception<EnvironmentError> environment(module, "EnvironmentError", base);
  const nb::exception<InternalError> internal(module, "InternalError", base);
}

}  // namespace
}  // namespace tutti::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  // Do not report a communicator that lives until the interpreter exits as a leak.
  nanobind::set_leak_warnings(false);
  tutti::python::bind_errors(module);
  tutti::python::bind_layouts(module);
  module.def("prefer_huge_pages", tutti::python::prefer_huge_pages);
  tutti::python::bind_communicator(module);
}
