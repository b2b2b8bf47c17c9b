// The extension module tutti._c10d: the communicator as the torch.distributed backend uses it.
//
// Unlike tutti._native, it takes a buffer as an address, a count and a type name. Importing a
// tensor through DLPack would take several times as long as a small collective. The caller keeps
// the memory alive, and makes one collective call at a time. _c10d.pyi documents the functions.
#include <tutti/dsl/support/text.h>
#include <tutti/runtime/bootstrap/join_host.h>
#include <tutti/runtime/comm/arguments.h>
#include <tutti/runtime/common/opaque_type.h>
#include <tutti/tools/python/c10d/python_transport.h>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <mutex>
#include <shared_mutex>

namespace tutti::python {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using RawBuffer = std::tuple<std::uintptr_t, std::int64_t, std::string_view>;
using RawTensor = std::tuple<std::uintptr_t, std::string_view, Sizes, Sizes>;
using CountList = std::vector<std::int64_t>;

DataType type_named(std::string_view text) {
  for (const OpaqueType& type : opaque_types)
    if (type.name == text) return type.value;
  return static_cast<DataType>(parse_choice("data type", data_type_names, text));
}

Op op_named(std::string_view text) {
  return static_cast<Op>(parse_choice("operation", op_names, text));
}

CollectiveKind kind_named(std::string_view text) {
  return static_cast<CollectiveKind>(parse_choice("collective", collective_kind_names, text));
}

Output buffer_at(const RawBuffer& buffer) {
  const auto& [address, count, type] = buffer;
  return {std::bit_cast<void*>(address), count, type_named(type)};
}

/// An asynchronous send or receive.
struct P2pRequest {
  int source = 0;  // Declared first, because the request writes it until it is destroyed.
  AsyncRequest request;

  ~P2pRequest() {
    const nb::gil_scoped_release released;
    request = {};
  }
};

/// A communicator that several threads share. One may be in a collective call while others post
/// messages or abort, and `close` waits for all of them.
class SharedCommunicator {
 public:
  explicit SharedCommunicator(Communicator communicator) : communicator_(std::move(communicator)) {}
  ~SharedCommunicator() { close(); }

  /// Calls `work` with the communicator, with the GIL released.
  template <class Work>
  auto use(Work work) {
    const nb::gil_scoped_release released;
    const std::shared_lock lock(close_mutex_);
    if (!communicator_) throw UsageError("the process group has been shut down");
    return work(*communicator_);
  }

  P2pRequest* post(bool is_send, const RawBuffer& buffer, std::optional<int> peer, int tag) {
    auto posted = std::make_unique<P2pRequest>();
    posted->source = peer.value_or(0);
    const P2pOp op{is_send, buffer_at(buffer), posted->source, tag,
                   peer ? nullptr : &posted->source};
    use([&](Communicator& comm) {
      const std::scoped_lock lock(post_mutex_);
      posted->request = comm.igroup({op});
    });
    return posted.release();
  }

  void close() {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(close_mutex_);
    communicator_.reset();
  }

 private:
  std::shared_mutex close_mutex_;
  std::mutex post_mutex_;
  std::optional<Communicator> communicator_;
};

/// Wraps `work(Communicator&, arguments...)` as a method of SharedCommunicator.
template <class Result, class... Arguments>
auto method(Result (*work)(Communicator&, Arguments...)) {
  return [work](SharedCommunicator& shared, Arguments... arguments) {
    return shared.use([&](Communicator& comm) { return work(comm, arguments...); });
  };
}

auto method(void (Communicator::*member)()) {
  return [member](SharedCommunicator& shared) { shared.use(std::mem_fn(member)); };
}

SharedCommunicator* from_allgather(int rank, int ranks, const nb::callable& allgather,
                                   const CommunicatorOptions& options) {
  const auto gather = [&](std::span<const std::byte> own, std::span<std::byte> all) {
    const nb::gil_scoped_acquire held;
    const auto joined = nb::cast<nb::bytes>(allgather(nb::bytes(own.data(), own.size())));
    if (joined.size() != all.size()) throw UsageError("the ranks run different builds of tutti");
    std::copy_n(static_cast<const std::byte*>(joined.data()), all.size(), all.begin());
  };
  const nb::gil_scoped_release released;
  return new SharedCommunicator(Communicator::from_allgather(rank, ranks, gather, options));
}

SharedCommunicator* from_carrier(int rank, int ranks, nb::object carrier,
                                 CommunicatorOptions options) {
  // A message through Python costs as much as copying a megabyte, so use few and large ones.
  options.slice_bytes = 4 << 20;
  std::unique_ptr<Transport> transport = make_python_transport(rank, ranks, std::move(carrier));
  const nb::gil_scoped_release released;
  return new SharedCommunicator(Communicator::from_transport(std::move(transport), options));
}

void init_options(CommunicatorOptions* options, double timeout, std::optional<int> gpu,
                  int max_blocks, std::optional<std::int64_t> staging_bytes, bool accumulate_in_f32,
                  bool batch_invariant, int host_id) {
  new (options) CommunicatorOptions{.backend = gpu ? Backend::cuda : Backend::cpu,
                                    .timeout = Seconds(timeout),
                                    .gpus = gpu ? std::vector{*gpu} : std::vector<int>(),
                                    .max_blocks = max_blocks,
                                    .staging_bytes = staging_bytes,
                                    .accumulate_in_f32 = accumulate_in_f32,
                                    .batch_invariant = batch_invariant,
                                    .host_id = host_id};
}

void call(Communicator& comm, std::string_view collective, const RawBuffer& input,
          const RawBuffer& output, std::string_view op, int root, bool in_place) {
  comm.call(kind_named(collective), buffer_at(input), buffer_at(output),
            {op_named(op), root, in_place});
}

bool has_schedule(Communicator& comm, std::string_view collective, const RawBuffer& input,
                  const RawBuffer& output, int root, bool in_place) {
  return !comm.choice(kind_named(collective), buffer_at(input), buffer_at(output),
                      {.root = root, .in_place = in_place})
              .is_built_in;
}

void alltoallv(Communicator& comm, const RawBuffer& input, const CountList& send_counts,
               const RawBuffer& output, const CountList& recv_counts) {
  comm.alltoallv(buffer_at(input), send_counts, buffer_at(output), recv_counts);
}

void allgatherv(Communicator& comm, const RawBuffer& input, const RawBuffer& output,
                const CountList& counts) {
  comm.allgatherv(buffer_at(input), buffer_at(output), counts);
}

void reducescatterv(Communicator& comm, const RawBuffer& input, const CountList& counts,
                    const RawBuffer& output, std::string_view op) {
  comm.reducescatterv(buffer_at(input), counts, buffer_at(output), op_named(op));
}

void transfer(Communicator& comm, bool is_send, const RawBuffer& buffer, int peer) {
  comm.group({P2pOp{is_send, buffer_at(buffer), peer}});
}

TransferPlan plan_transfer(Communicator& comm, const std::vector<TensorDesc>& sources,
                           const std::vector<TensorDesc>& targets,
                           const std::optional<Topology>& topology, bool allow_unused_sources,
                           std::optional<std::int64_t> staging_bytes,
                           const std::vector<std::string>& errors) {
  return comm.plan_transfer(sources, targets, {topology, allow_unused_sources, staging_bytes},
                            errors);
}

std::vector<LocalTensor> local_tensors(const std::vector<RawTensor>& raw) {
  std::vector<LocalTensor> tensors;
  tensors.reserve(raw.size());
  for (const auto& [address, type, shape, strides] : raw)
    tensors.push_back({std::bit_cast<void*>(address), type_named(type), shape, strides});
  return tensors;
}

void run_transfer(Communicator& comm, const TransferPlan& plan,
                  const std::vector<RawTensor>& sources, const std::vector<RawTensor>& targets,
                  const std::vector<std::string>& errors) {
  comm.run(plan, local_tensors(sources), local_tensors(targets), errors);
}

void set_timeout(Communicator& comm, double collectives, double messages) {
  comm.set_timeout(Seconds(collectives), Seconds(messages));
}

void use_stream(Communicator& comm, std::uintptr_t stream) {
  comm.use_stream(std::bit_cast<Stream>(stream));
}

void bind_c10d(nb::module_& module) {
  module.def("host_hash", host_hash);
  module.def("can_reduce", [](std::string_view type, std::string_view op) {
    return can_reduce(type_named(type), op_named(op));
  });
  bind_message(module);

  nb::class_<CommunicatorOptions>(module, "Options")
      .def("__init__", init_options, "timeout"_a, "gpu"_a.none(), "max_blocks"_a,
           "staging_bytes"_a.none(), "accumulate_in_f32"_a, "batch_invariant"_a, "host_id"_a);

  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<P2pRequest>(module, "Request")
      .def_ro("source", &P2pRequest::source)
      .def("test", [](const P2pRequest& posted) { return posted.request.test(); })
      .def("wait", [](const P2pRequest& posted) { posted.request.wait(); }, without_gil);

  nb::class_<TransferPlan>(module, "TransferPlan")
      .def_prop_ro("schedule", &TransferPlan::schedule, nb::rv_policy::copy)
      .def_prop_ro("staging_bytes", &TransferPlan::staging_bytes);

  nb::class_<SharedCommunicator>(module, "Communicator")
      .def_static("from_allgather", from_allgather)
      .def_static("from_carrier", from_carrier)
      .def("call", method(call))
      .def("has_schedule", method(has_schedule))
      .def("alltoallv", method(alltoallv))
      .def("allgatherv", method(allgatherv))
      .def("reducescatterv", method(reducescatterv))
      .def("barrier", method(&Communicator::barrier))
      .def("skip_call", method(&Communicator::skip_call))
      .def("transfer", method(transfer))
      .def("post", &SharedCommunicator::post, "is_send"_a, "buffer"_a, "peer"_a.none(), "tag"_a)
      .def("plan_transfer", method(plan_transfer), "sources"_a, "targets"_a, "topology"_a.none(),
           "allow_unused_sources"_a, "staging_bytes"_a.none(), "errors"_a)
      .def("run_transfer", method(run_transfer))
      .def("use_stream", method(use_stream))
      .def("synchronize", method(&Communicator::synchronize))
      .def("set_timeout", method(set_timeout))
      .def("abort", method(&Communicator::abort))
      .def("close", &SharedCommunicator::close);
}

}  // namespace
}  // namespace tutti::python

NB_MODULE(_c10d, module) {                      // NOLINT(performance-unnecessary-value-param)
  nanobind::module_::import_("tutti._native");  // It translates tutti's exceptions.
  tutti::python::bind_c10d(module);
}
