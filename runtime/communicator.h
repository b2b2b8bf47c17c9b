// The runtime's public interface. A Communicator runs collectives and reshards on real buffers, on
// the CPU or on GPUs, much as an MPI or NCCL communicator does. Every call runs a verified
// schedule: either one that the caller has loaded, or a built-in program that is compiled at its
// first use.
//
// Errors are exceptions: UsageError for bad arguments and mismatched calls, and EnvironmentError
// for timeouts, lost peers and system failures. docs/communicator.md is the user's guide.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/tensor/reshard.h>
#include <tutti/runtime/buffers.h>
#include <tutti/runtime/data_type.h>
#include <tutti/runtime/options.h>
#include <tutti/runtime/transfer_schedule.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace tutti {

class Transport;

/// A handle to a schedule that has been loaded on one communicator, in one in-place mode. Pass it
/// to `Communicator::run`, which allocates nothing.
class TUTTI_API Plan {
 public:
  /// Returns the collective that the schedule implements.
  const Collective& collective() const;

  /// Returns the reduction that a reshard's layouts specify, if the plan is such a reshard.
  std::optional<Op> reshard_op() const;

  struct TUTTI_HIDDEN State;  ///< Internal.

 private:
  friend class Communicator;
  explicit Plan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// One rank's handle on a transfer of many tensors. It owns the transfer's staging memory.
class TUTTI_API TransferPlan {
 public:
  const TransferSchedule& schedule() const;
  std::int64_t staging_bytes() const;  ///< What this rank has allocated.

  struct TUTTI_HIDDEN State;  ///< Internal.

 private:
  friend class Communicator;
  explicit TransferPlan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// One send or receive of a group, like PyTorch's P2POp. Make one with the static functions.
///
/// A receive takes the oldest message with its tag. Over NCCL there is only tag 0, and no
/// `recv_any`.
struct P2pOp {
  static P2pOp send(const Input& data, int to, int tag = 0) { return {true, data, to, tag}; }
  static P2pOp recv(const Output& data, int from, int tag = 0) { return {false, data, from, tag}; }

  /// A receive from any rank, like one from MPI_ANY_SOURCE. Once it is complete, `*source` is the
  /// sender.
  static P2pOp recv_any(const Output& data, int* source, int tag = 0) {
    return {false, data, 0, tag, source};
  }

  bool is_send = false;
  Input buffer{};
  int peer = 0;
  int tag = 0;
  int* source = nullptr;
};

/// One number of elements for each rank.
using Counts = std::span<const std::int64_t>;

/// Where each rank's segment starts in the buffers of `Communicator::alltoallv`, in elements. An
/// empty list means that the segments are consecutive, in rank order.
struct AlltoallvOffsets {
  Counts send{};
  Counts recv{};
};

/// The handle of an asynchronous call, like an MPI_Request. The call's buffers are in use until the
/// call is complete. An empty request counts as complete.
class TUTTI_API AsyncRequest {
 public:
  AsyncRequest() = default;
  AsyncRequest(AsyncRequest&&) noexcept = default;

  /// Both wait for the call that this request had, and ignore its error.
  AsyncRequest& operator=(AsyncRequest&& other) noexcept;
  ~AsyncRequest();

  /// `test` returns whether the call is complete, and `wait` blocks until it is. Both throw the
  /// error of a call that has failed. On a GPU, complete means that the GPU has finished the call.
  /// Any thread may call these functions, any number of times.
  bool test() const;
  void wait() const;

  struct TUTTI_HIDDEN State;  ///< Internal, as is the constructor that takes it.
  explicit AsyncRequest(std::shared_ptr<State> state) : state_(std::move(state)) {}

 private:
  std::shared_ptr<State> state_;
};

/// The options of `Communicator::load`.
struct LoadOptions {
  /// Whether the plan runs in place. The default is in place if the schedule allows that.
  std::optional<bool> in_place{};
};

/// The options of `Communicator::run`.
struct RunOptions {
  /// The reduction. The default is sum, or for a reshard the reduction that its layouts specify.
  std::optional<Op> op{};
  /// The number of elements in one part. A collective divides each buffer into equal parts: an
  /// allgather's output, for example, has one for each rank. The default is derived from the
  /// buffers' sizes. A rank with neither input nor output must set this, and must pass the data
  /// type in its `input`.
  std::optional<std::int64_t> part_count{};
};

/// The options of `Communicator::call` and `Communicator::choice`.
struct CallOptions {
  Op op = Op::sum;
  int root = 0;  ///< Used only by broadcast, reduce, gather and scatter.
  /// Whether the call is in place. All ranks must agree. By default:
  /// - broadcast is in place.
  /// - reduce, gather and scatter are out of place, because only the root has both buffers.
  /// - The other collectives are in place if the input and the output overlap.
  std::optional<bool> in_place{};
};

/// The result of `Communicator::choice`: which schedule a collective call runs, and why.
struct AlgorithmChoice {
  std::string schedule;  ///< The schedule's file, or its name if it has no file.
  bool is_built_in = false;
  std::string reason;  ///< An explanation for people to read.
};

/// One rank's handle on a group of ranks. Only one thread at a time may use a Communicator,
/// but any thread may call `abort` and `set_timeout`.
///
/// Member functions are collective: all ranks must make the same calls in the same order. The
/// exceptions are sends and receives, `abort`, `set_timeout`, `allocate`, `register_memory`,
/// `choice`, `use_stream`, `synchronize` and the accessors.
///
/// Failure is permanent. If a call fails on any rank, every rank throws that error, and
/// so does every later call that communicates. A rank that only sends may see the error in a later
/// call. Two failures are recoverable: a schedule that `load` or `load_folder` cannot load, and a
/// transfer whose tensors do not match. All ranks then throw, but the communicator stays usable.
class TUTTI_API Communicator {
 public:
  using Allgather = AllgatherFunction;

  /// Starts one thread per rank, runs `body` on each, and waits for all of them. Rethrows the first
  /// exception that escapes from `body`.
  static void threads(int ranks, const std::function<void(Communicator&)>& body,
                      const CommunicatorOptions& options = {});

  /// Like `threads`, but forks one process per rank. Call this before the process starts any other
  /// thread.
  static void processes(int ranks, const std::function<void(Communicator&)>& body,
                        const CommunicatorOptions& options = {});

  /// Creates a communicator among processes that any launcher has started. The processes must be on
  /// one host, unless the backend uses GPUs. `allgather` exchanges the setup data, and is used only
  /// during this call.
  static Communicator from_allgather(int rank, int ranks, const Allgather& allgather,
                                     const CommunicatorOptions& options = {});

  /// Creates a communicator with the ranks of an MPI communicator. With the default backend, the
  /// ranks of each host use shared memory, and MPI messages go only between hosts. Include
  /// <tutti/runtime/mpi.h> to call this.
  template <class MpiComm>
  static Communicator from_mpi(MpiComm comm, const CommunicatorOptions& options = {});

  /// Like `from_mpi`, but sends its messages through the caller's own Transport.
  static Communicator from_transport(std::unique_ptr<Transport> transport,
                                     const CommunicatorOptions& options = {});

  /// Creates a communicator with the nccl backend, on the ranks and GPUs of `comm`. `comm` is used
  /// only during this call.
  static Communicator from_nccl(ncclComm* comm, const CommunicatorOptions& options = {});

  class TUTTI_HIDDEN Impl;  ///< Internal, as is the constructor that takes it.
  explicit Communicator(std::unique_ptr<Impl> impl);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  ~Communicator();

  /// Returns this rank's number, from 0 to `ranks() - 1`.
  int rank() const;

  /// Returns the number of ranks.
  int ranks() const;

  /// Returns the backend in use. This may differ from the requested one: across several hosts, for
  /// example, cpu becomes mpi and cuda becomes nccl.
  Backend backend() const;

  /// Returns a new communicator of the ranks that pass the same `color`, as MPI_Comm_split does.
  /// The new ranks are ordered by `key`, and then by their rank in this communicator.
  Communicator split(int color, int key = 0);

  /// Allocates host or GPU memory, according to the backend, that peers can read and write directly
  /// (zero copy). Buffers that peers cannot access work too, but their data is copied through the
  /// staging pool, the runtime's own buffer.
  Memory allocate(std::size_t bytes);

  /// Lets peers access the caller's own memory directly, until the last copy of the result is
  /// destroyed. On a GPU, the memory must come from cudaMalloc. Between processes on the CPU, it
  /// must be whole pages of private memory. Throws a UsageError for other memory.
  /// docs/communicator.md says when the memory may be freed.
  [[nodiscard]] Memory register_memory(void* data, std::size_t bytes);

  /// Sets the CUDA stream on which later calls are queued. Until then they use the default stream.
  /// If the backend does not use GPUs, throws a UsageError.
  void use_stream(Stream stream);

  /// Waits for the asynchronous collectives, and for the current CUDA stream if the backend uses
  /// GPUs. Throws if one of those calls has failed.
  void synchronize();

  /// Makes the communicator fail, which ends every wait on this rank. The peers learn of it as of
  /// any other error. Any thread may call this at any time. It does not wait: the calls in progress
  /// throw an EnvironmentError soon after.
  void abort();

  /// Replaces CommunicatorOptions::timeout on this rank, for the waits that begin from now on. Any
  /// thread may call this. A call that a CUDA graph has captured keeps its timeout.
  /// The second form gives sends and receives a timeout of their own.
  void set_timeout(std::chrono::duration<double> timeout) { set_timeout(timeout, timeout); }
  void set_timeout(std::chrono::duration<double> collectives,
                   std::chrono::duration<double> messages);

  /// The standard collectives. On the CPU, a call returns when this rank's output is complete and
  /// no peer accesses its buffers any more. On a GPU, a call returns as soon as it is queued. An
  /// out-of-place call never writes its input. An in-place call may use the whole buffer as working
  /// space. docs/communicator.md lists the buffer sizes.
  void allreduce(const Input& input, const Output& output, Op op = Op::sum) {
    call(CollectiveKind::allreduce, input, output, {.op = op});
  }
  void broadcast(const Output& data, int root) {
    call(CollectiveKind::broadcast, data, data, {.root = root});
  }
  void reduce(const Input& input, const Output& output, int root, Op op = Op::sum) {
    call(CollectiveKind::reduce, input, output, {.op = op, .root = root});
  }
  void allgather(const Input& input, const Output& output) {
    call(CollectiveKind::allgather, input, output);
  }
  void reducescatter(const Input& input, const Output& output, Op op = Op::sum) {
    call(CollectiveKind::reducescatter, input, output, {.op = op});
  }
  void alltoall(const Input& input, const Output& output) {
    call(CollectiveKind::alltoall, input, output);
  }
  void gather(const Input& input, const Output& output, int root) {
    call(CollectiveKind::gather, input, output, {.root = root});
  }
  void scatter(const Input& input, const Output& output, int root) {
    call(CollectiveKind::scatter, input, output, {.root = root});
  }

  /// Runs the standard collective `kind`. The functions above are shorthands for this one.
  void call(CollectiveKind kind, const Input& input, const Output& output,
            const CallOptions& options = {});

  /// The collectives with a count for each rank. Counts may be 0, and may change from call to call.
  /// A buffer may be longer than its segments. allgatherv and reducescatterv need the same `counts`
  /// on all ranks, and run in place if the smaller buffer is this rank's segment of the larger. On
  /// a GPU, alltoallv and allgatherv block like `group`.
  void alltoallv(const Input& input, Counts send_counts, const Output& output, Counts recv_counts,
                 const AlltoallvOffsets& offsets = {});
  void allgatherv(const Input& input, const Output& output, Counts counts);
  void reducescatterv(const Input& input, Counts counts, const Output& output, Op op = Op::sum);

  /// Point-to-point messages, in which only the two ranks take part. Messages from one rank to
  /// another match in order, and both ends must pass the same count and type. `send` may wait for
  /// the matching `recv`, so ranks that send to each other must use `group`.
  void send(const Input& data, int to) { group({P2pOp::send(data, to)}); }
  void recv(const Output& data, int from) { group({P2pOp::recv(data, from)}); }

  /// Runs sends and receives that progress together, like those between ncclGroupStart and
  /// ncclGroupEnd, and returns when all are complete. On a GPU, the call first waits for the
  /// current stream, so it cannot be captured in a CUDA graph.
  void group(std::span<const P2pOp> ops);
  void group(std::initializer_list<P2pOp> ops) { group(std::span(ops)); }

  /// The asynchronous calls. Each returns at once, and a background thread runs it. On a GPU, it
  /// starts after the work that is now on the current stream. Collectives run in the order of their
  /// calls, and a rank's asynchronous call may match a peer's blocking one. Pending sends and
  /// receives wait neither for collectives nor for each other, except that NCCL runs a rank's
  /// groups in order.
  [[nodiscard]] AsyncRequest icall(CollectiveKind kind, const Input& input, const Output& output,
                                   const CallOptions& options = {});
  [[nodiscard]] AsyncRequest iallreduce(const Input& input, const Output& output, Op op = Op::sum) {
    return icall(CollectiveKind::allreduce, input, output, {.op = op});
  }
  [[nodiscard]] AsyncRequest ibroadcast(const Output& data, int root) {
    return icall(CollectiveKind::broadcast, data, data, {.root = root});
  }
  [[nodiscard]] AsyncRequest iallgather(const Input& input, const Output& output) {
    return icall(CollectiveKind::allgather, input, output);
  }
  [[nodiscard]] AsyncRequest ireducescatter(const Input& input, const Output& output,
                                            Op op = Op::sum) {
    return icall(CollectiveKind::reducescatter, input, output, {.op = op});
  }
  [[nodiscard]] AsyncRequest ialltoall(const Input& input, const Output& output) {
    return icall(CollectiveKind::alltoall, input, output);
  }
  [[nodiscard]] AsyncRequest ialltoallv(const Input& input, Counts send_counts,
                                        const Output& output, Counts recv_counts,
                                        const AlltoallvOffsets& offsets = {});
  [[nodiscard]] AsyncRequest iallgatherv(const Input& input, const Output& output, Counts counts);
  [[nodiscard]] AsyncRequest ireducescatterv(const Input& input, Counts counts,
                                             const Output& output, Op op = Op::sum);
  [[nodiscard]] AsyncRequest ireshard(const Layout& from, const Layout& to, const Input& input,
                                      const Output& output);
  [[nodiscard]] AsyncRequest irun(const Plan& plan, const Input& input, const Output& output,
                                  const RunOptions& options = {});
  [[nodiscard]] AsyncRequest ibarrier();
  [[nodiscard]] AsyncRequest isend(const Input& data, int to) {
    return igroup({P2pOp::send(data, to)});
  }
  [[nodiscard]] AsyncRequest irecv(const Output& data, int from) {
    return igroup({P2pOp::recv(data, from)});
  }
  [[nodiscard]] AsyncRequest igroup(std::span<const P2pOp> ops);
  [[nodiscard]] AsyncRequest igroup(std::initializer_list<P2pOp> ops) {
    return igroup(std::span(ops));
  }

  /// Returns the schedule that `call` would run for these arguments, and the reason. Runs nothing.
  AlgorithmChoice choice(CollectiveKind kind, const Input& input, const Output& output,
                         const CallOptions& options = {}) const;

  /// Redistributes a tensor from one layout to another. `input` and `output` are this rank's local
  /// tensors, in row-major order.
  void reshard(const Layout& from, const Layout& to, const Input& input, const Output& output);

  /// Blocks until all ranks have called `barrier`. To wait for calls that are queued on a GPU, use
  /// `synchronize`.
  void barrier();

  /// Takes the place of a collective call whose arguments the caller has found invalid. If all
  /// ranks skip the call, the communicator stays usable. If only some do, it fails, so that their
  /// next call cannot match the call that they have skipped.
  void skip_call();

  /// Gathers one value from every rank, and returns the values in rank order. The values are in
  /// host memory on every backend. This is meant for setup, and is not fast.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> exchange(const Value& own) {
    std::vector<Value> all(ranks());
    exchange(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }

  /// The untyped form of `exchange`. `all` must be `ranks()` times as long as `own`.
  void exchange(std::span<const std::byte> own, std::span<std::byte> all);

  /// Loads a schedule, from memory or from a file, which is verified first. The file is MSCCL XML
  /// or an MSCCL++ plan. From then on, the standard collectives use this schedule for the calls
  /// that match its collective, root, in-place mode and size range. The most recently loaded match
  /// wins.
  Plan load(const std::string& path, const LoadOptions& options = {});
  Plan load(const VerifiedSchedule& schedule, const LoadOptions& options = {});

  /// Loads the folder's .xml files, and its .json files that are MSCCL++ plans, in name order, and
  /// skips those that are for a different number of ranks. Throws a UsageError if no file remains.
  std::vector<Plan> load_folder(const std::string& path);

  /// Compiles and loads a reshard, for a fully connected topology. The 4,096 most recently used
  /// reshard plans are cached.
  Plan load(const Reshard& reshard);

  /// Runs a plan that this communicator has loaded. As with the standard collectives, the call
  /// blocks on the CPU, and is only queued on a GPU.
  void run(const Plan& plan, const Input& input, const Output& output,
           const RunOptions& options = {});

  /// Plans and verifies a transfer. A rank must list the tensors of which it has elements, and may
  /// list others. If anything does not match, all ranks throw one UsageError that lists every
  /// mismatch, and also the `local_errors` that the caller has found on any rank.
  TransferPlan plan_transfer(std::span<const TensorDesc> sources,
                             std::span<const TensorDesc> targets,
                             const TransferOptions& options = {},
                             std::span<const std::string> local_errors = {});

  /// Runs a transfer, on one local tensor for each tensor that this rank has listed, in the same
  /// order. Pass `{}` for a tensor of which the rank has no elements. The tensors of all ranks are
  /// checked as in `plan_transfer` before any is written. On a GPU, the call starts after the work
  /// on the current stream, and returns when this rank's targets are written.
  void run(const TransferPlan& plan, std::span<const LocalTensor> sources,
           std::span<const LocalTensor> targets, std::span<const std::string> local_errors = {});

 private:
  std::unique_ptr<Impl> impl_;
};

// The name of AlgorithmChoice in release 0.1, kept for source compatibility.
using Choice = AlgorithmChoice;

}  // namespace tutti
