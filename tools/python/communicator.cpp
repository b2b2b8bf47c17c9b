// Binds the Communicator as `Handle`, which tutti.Communicator wraps.
#include <tutti/runtime/comm/arguments.h>
#include <tutti/tools/python/arrays.h>
#include <tutti/tools/python/bindings.h>

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <mutex>

namespace tutti::python {
namespace {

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
    std::optional<Communicator> closing;  // Destroyed without `close_mutex_`, since that may wait.
    const std::scoped_lock close_lock(close_mutex_);
    closing.swap(communicator_);
  }

  /// Does not wait for a call in progress. Does nothing if the communicator is closed.
  void abort() {
    const nb::gil_scoped_release released;
    const std::scoped_lock close_lock(close_mutex_);
    if (communicator_) communicator_->abort();
  }

  Backend backend() const { return backend_; }

 private:
  std::mutex mutex_;
  std::mutex close_mutex_;  // Keeps `close` from destroying the communicator during `abort`.
  std::optional<Communicator> communicator_;
  Backend backend_ = communicator_ ? communicator_->backend() : Backend::cpu;
};

Handle* join(int rank, int ranks, const nb::callable& allgather, std::string_view backend,
             double timeout, std::vector<int> gpus, bool accumulate_in_f32, bool batch_invariant,
             int max_blocks, int host_id) {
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
      .max_blocks = max_blocks,
      .accumulate_in_f32 = accumulate_in_f32,
      .batch_invariant = batch_invariant,
      .host_id = host_id};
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
    if (op) check_reduction(comm.rank(), arrays.input().type, options.op);
    comm.call(kind, arrays.input(), arrays.output(), options);
  });
}

std::tuple<std::string, bool, std::string> choice(Handle& handle, std::string_view collective,
                                                  nb::handle input, nb::handle output, int root) {
  const auto kind = parse_enum<CollectiveKind>(collective_kind_names, collective, "collective");
  const Arrays arrays(input, output, ElementUse::bytes, handle.backend());
  const auto [schedule, is_built_in, reason] = handle.use([&](const Communicator& comm) {
    return comm.choice(kind, arrays.input(), arrays.output(), {.root = root});
  });
  return {schedule, is_built_in, reason};
}

/// Each message is (is_send, array, peer).
void group(Handle& handle, const std::vector<std::tuple<bool, nb::object, int>>& messages) {
  std::deque<Arrays> held;
  std::vector<P2pOp> ops;
  for (const auto& [is_send, array, peer] : messages) {
    const Arrays& arrays =
        held.emplace_back(is_send ? array : nb::none(), is_send ? nb::none() : array,
                          ElementUse::bytes, handle.backend());
    ops.push_back(is_send ? P2pOp::send(arrays.input(), peer) : P2pOp::recv(arrays.output(), peer));
  }
  handle.use([&](Communicator& comm) { comm.group(ops); });
}

using CountList = std::vector<std::int64_t>;

void alltoallv(Handle& handle, nb::handle input, const CountList& send_counts, nb::handle output,
               const CountList& recv_counts, const CountList& send_offsets,
               const CountList& recv_offsets) {
  const Arrays arrays(input, output, ElementUse::elements, handle.backend());
  handle.use([&](Communicator& comm) {
    comm.alltoallv(arrays.input(), send_counts, arrays.output(), recv_counts,
                   {send_offsets, recv_offsets});
  });
}

void allgatherv(Handle& handle, nb::handle input, nb::handle output, const CountList& counts) {
  const Arrays arrays(input, output, ElementUse::elements, handle.backend());
  handle.use([&](Communicator& comm) { comm.allgatherv(arrays.input(), arrays.output(), counts); });
}

void reducescatterv(Handle& handle, nb::handle input, const CountList& counts, nb::handle output,
                    std::string_view op) {
  const auto reduction = parse_enum<Op>(op_names, op, "operation");
  const Arrays arrays(input, output, ElementUse::numbers, handle.backend());
  handle.use([&](Communicator& comm) {
    check_reduction(comm.rank(), arrays.input().type, reduction);  // As in `call`.
    comm.reducescatterv(arrays.input(), counts, arrays.output(), reduction);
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

}  // namespace

void bind_communicator(nb::module_& module) {
  module.def("prefer_huge_pages", prefer_huge_pages);
  nb::class_<Plan>(module, "Plan").def_prop_ro("collective", [](const Plan& plan) {
    return to_string(plan.collective());
  });
  nb::class_<Handle>(module, "Handle")
      .def_static("join", join, "rank"_a, "ranks"_a, "allgather"_a, "backend"_a, "timeout"_a,
                  "gpus"_a, "accumulate_in_f32"_a, "batch_invariant"_a = false,
                  "max_blocks"_a = CommunicatorOptions().max_blocks, "host_id"_a = 0)
      .def("abort", &Handle::abort)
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
      .def("skip_call", without_gil(&Communicator::skip_call))
      .def("synchronize", without_gil(&Communicator::synchronize))
      .def(
          "use_stream",
          [](Handle& handle, std::uintptr_t stream) {
            handle.use([&](Communicator& comm) { comm.use_stream(std::bit_cast<Stream>(stream)); });
          })
      .def(
          "load",
          [](Handle& handle, const ScheduleSource& source, std::optional<bool> in_place) {
            return handle.use([&](Communicator& comm) {
              return std::visit([&](const auto& from) { return comm.load(from, {in_place}); },
                                source);
            });
          },
          "source"_a, "in_place"_a.none())
      .def("load_folder", without_gil(&Communicator::load_folder))
      .def("load_reshard", without_gil<Plan, const Reshard&>(&Communicator::load))
      .def("call", call, "collective"_a, "input"_a.none(), "output"_a.none(), "op"_a.none(),
           "root"_a)
      .def("choice", choice, "collective"_a, "input"_a.none(), "output"_a.none(), "root"_a)
      .def("group", group)
      .def("alltoallv", alltoallv)
      .def("allgatherv", allgatherv)
      .def("reducescatterv", reducescatterv)
      .def("run", run, "plan"_a, "input"_a.none(), "output"_a.none(), "op"_a.none(),
           "part_count"_a.none(), "only_moves"_a);
}

}  // namespace tutti::python
