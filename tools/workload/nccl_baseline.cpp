// The baseline that calls NCCL's own collectives. baseline.h declares it.
#include <tutti/runtime/driver/nccl_comm.h>
#include <tutti/tools/workload/baseline.h>

namespace tutti {
namespace nccl {
namespace {

Type to_nccl_type(DataType type) {
  using enum Type;
  if (is_float8(type)) return type == DataType::f8e4m3 ? f8e4m3 : f8e5m2;
  return std::array{f16, bf16, f32, f64, i8, u8, i32, u32, i64, u64}[static_cast<int>(type)];
}

Reduction to_nccl_reduction(Op op) {
  using enum Reduction;
  return std::array{sum, prod, min, max, avg}[static_cast<int>(op)];
}

/// Enqueues an alltoall, a gather or a scatter as point-to-point calls, as NCCL's manual does.
void enqueue_point_to_point(Handle handle, const Comm& comm, CollectiveKind kind,
                            const Input& input, const Output& output, int root, Stream stream) {
  const bool sends_parts = kind != CollectiveKind::gather;
  const bool receives_parts = kind != CollectiveKind::scatter;
  const std::size_t sent = input.count * size_of(input.type) / (sends_parts ? comm.ranks() : 1);
  const std::size_t received =
      output.count * size_of(output.type) / (receives_parts ? comm.ranks() : 1);
  const auto* from = static_cast<const std::byte*>(input.data);
  auto* to = static_cast<std::byte*>(output.data);
  for (int peer = 0; peer < comm.ranks(); ++peer) {
    if (sent > 0 && (sends_parts || peer == root))
      send(handle, {from + (sends_parts ? peer * sent : 0), sent}, peer, stream);
    if (received > 0 && (receives_parts || peer == root))
      receive(handle, {to + (receives_parts ? peer * received : 0), received}, peer, stream);
  }
}

void enqueue_p2p_call(Handle handle, const P2pCall& call, Stream stream) {
  const std::size_t size = size_of(call.input.type);
  const auto* from = static_cast<const std::byte*>(call.input.data);
  auto* to = static_cast<std::byte*>(call.output.data);
  const auto send_next = [&](std::int64_t count, int peer) {
    if (count > 0) send(handle, {from, count * size}, peer, stream);
    from += count * size;
  };
  const auto receive_next = [&](std::int64_t count, int peer) {
    if (count > 0) receive(handle, {to, count * size}, peer, stream);
    to += count * size;
  };
  if (call.kind == P2pKind::sendrecv) {
    send_next(call.input.count, call.to);
    receive_next(call.output.count, call.from);
    return;
  }
  for (int peer = 0; peer < std::ssize(call.send_counts); ++peer) {
    send_next(call.send_counts[peer], peer);
    receive_next(call.recv_counts[peer], peer);
  }
}

Result enqueue_collective(Handle handle, const Comm& comm, CollectiveKind kind, const Input& in,
                          const Output& out, const CallOptions& options, Stream stream) {
  const Api& nccl = api();
  const Type type = to_nccl_type(in.type);
  const Reduction op = to_nccl_reduction(options.op);
  switch (kind) {
    case CollectiveKind::allreduce:
      return nccl.all_reduce(in.data, out.data, in.count, type, op, handle, stream);
    case CollectiveKind::broadcast:  // A rank may have only one buffer, so use the larger count.
      return nccl.broadcast(in.data, out.data, std::max(in.count, out.count), type, options.root,
                            handle, stream);
    case CollectiveKind::reduce:
      return nccl.reduce(in.data, out.data, in.count, type, op, options.root, handle, stream);
    case CollectiveKind::allgather:
      return nccl.all_gather(in.data, out.data, in.count, type, handle, stream);
    case CollectiveKind::reducescatter:
      return nccl.reduce_scatter(in.data, out.data, out.count, type, op, handle, stream);
    default:
      enqueue_point_to_point(handle, comm, kind, in, out, options.root, stream);
      return Result::success;
  }
}

}  // namespace
}  // namespace nccl

// The NCCL communicator is blocking, as in nccl-tests. On a nonblocking one, NCCL would start a
// thread for each call, which would slow the baseline down.
Baseline nccl_baseline(Communicator& communicator, Stream stream) {
  const std::shared_ptr<nccl::Comm> comm = nccl::Comm::connect(
      communicator.rank(), communicator.ranks(),
      [&](auto local, auto all) { communicator.exchange(local, all); }, {}, /*is_blocking=*/true);
  const auto collective = [comm, stream](CollectiveKind kind, const Input& input,
                                         const Output& output, const CallOptions& options) {
    if (kind == CollectiveKind::custom ||
        (kind == CollectiveKind::alltoall && options.in_place == true))
      throw UsageError(kind == CollectiveKind::custom ? "NCCL has no such collective"
                                                      : "NCCL has no in-place alltoall");
    if (input.type > DataType::u64 && !is_float8(input.type))
      throw UsageError("NCCL has no type " + std::string(name(input.type)));
    if (is_bitwise(options.op))
      throw UsageError("NCCL has no operation " + std::string(name(options.op)));
    const auto enqueue = [&](nccl::Handle handle) {
      nccl::check(nccl::enqueue_collective(handle, *comm, kind, input, output, options, stream),
                  name(kind));
    };
    comm->group(std::cref(enqueue));
  };
  const auto p2p = [comm, stream](const P2pCall& call) {
    comm->group([&](nccl::Handle handle) { nccl::enqueue_p2p_call(handle, call, stream); });
  };
  return {collective, p2p};
}

}  // namespace tutti
