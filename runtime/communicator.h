// Runs verified schedules on real data. docs/communicator.md has the rules.
#pragma once

#include <tutti/compiler/verify/verified_schedule.h>
#include <tutti/dsl/api.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/tensor/reshard.h>
#include <tutti/runtime/data_type.h>
#include <tutti/runtime/options.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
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

class Allocator;
class Transport;

/// Elements that the caller owns. `{}` is for a buffer that this rank does not have.
template <class Void>
struct Elements {
  Elements() = default;
  Elements(Void* first, std::int64_t elements, DataType element_type)
      : data(first), count(elements), type(element_type) {}

  /// A vector, an array or a span of numbers.
  template <class Numbers>
    requires requires(Numbers& numbers) { static_cast<Void*>(std::data(numbers)); }
  Elements(Numbers&& numbers)  // NOLINT(*-explicit-*, *-forward*)
      : Elements(std::data(numbers), std::ssize(numbers),
                 data_type_of<std::remove_cvref_t<decltype(*std::data(numbers))>>()) {}

  /// An output will do as an input.
  operator Elements<const void>() const  // NOLINT(*-explicit-*)
    requires(!std::is_const_v<Void>)
  {
    return {data, count, type};
  }

  Void* data = nullptr;
  std::int64_t count = 0;
  DataType type = DataType::f32;
};

using Input = Elements<const void>;
using Output = Elements<void>;

/// Bytes where the back end works: in the host's memory, or in the GPU's. Copies share them.
class TUTTI_API Memory {
 public:
  /// Ordinary memory of the host.
  explicit Memory(std::size_t size);

  /// For the host's memory.
  template <class Number>
  std::span<Number> as() const {
    return {reinterpret_cast<Number*>(address()), size_ / sizeof(Number)};
  }

  std::byte* address() const { return bytes_.get(); }
  std::size_t size() const { return size_; }

  /// On a GPU, these two first wait for all that it has been given to do.
  void write(std::size_t offset, std::span<const std::byte> from) const;
  void read(std::size_t offset, std::span<std::byte> to) const;

 private:
  friend class Communicator;
  Memory(std::shared_ptr<Allocator> allocator, std::shared_ptr<std::byte> bytes, std::size_t size);

  std::byte* checked(std::size_t offset, std::size_t bytes) const;

  std::shared_ptr<Allocator> allocator_;
  std::shared_ptr<std::byte> bytes_;
  std::size_t size_;
};

/// A verified schedule, bound to a communicator and a placement. Running it allocates nothing.
class TUTTI_API Plan {
 public:
  const Collective& collective() const;

  struct TUTTI_HIDDEN State;  ///< Internal.

 private:
  friend class Communicator;
  explicit Plan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct LoadOptions {
  /// Unset, in place if the schedule allows that.
  std::optional<bool> in_place{};
};

struct RunOptions {
  /// Unset, it is sum; or for a reshard, that of its layouts.
  std::optional<Op> op{};
  /// Elements in each part. Only a rank with neither input nor output must give it; its `input`
  /// then gives the type.
  std::optional<std::int64_t> part_count{};
};

struct CallOptions {
  Op op = Op::sum;
  int root = 0;
  /// Unset, a broadcast is in place; reduce, gather and scatter are not, since only the root could
  /// tell; and the others are if their buffers overlap.
  std::optional<bool> in_place{};
};

/// The schedule that a collective call runs.
struct AlgorithmChoice {
  std::string schedule;  ///< Its file, or else its name.
  bool is_built_in = false;
  std::string reason;
};

/// One rank's handle on a group of ranks, for one thread at a time. All ranks must make the same
/// calls in the same order, but for `allocate`, `register_memory`, `choice`, `use_stream` and
/// `synchronize`. Once a call has failed on any rank, other than over a schedule that does not
/// load, the communicator has failed for good: each rank gets that error, though one that only
/// sends may get it later.
class TUTTI_API Communicator {
 public:
  using Allgather = AllgatherFunction;

  /// Runs `body` on a thread for each rank, and throws the first exception that leaves one.
  static void threads(int ranks, const std::function<void(Communicator&)>& body,
                      const CommunicatorOptions& options = {});

  /// The same in a forked process for each. Call it before this process has other threads.
  static void processes(int ranks, const std::function<void(Communicator&)>& body,
                        const CommunicatorOptions& options = {});

  /// For processes from any launcher, which must be on one host unless they use GPUs. `allgather`
  /// is used only during this call.
  static Communicator from_allgather(int rank, int ranks, const Allgather& allgather,
                                     const CommunicatorOptions& options = {});

  /// Ranks on one host share memory, and otherwise they use MPI. It needs <tutti/runtime/mpi.h>.
  template <class MpiComm>
  static Communicator from_mpi(MpiComm comm, const CommunicatorOptions& options = {});

  /// The same, with some other way to send messages.
  static Communicator from_transport(std::unique_ptr<Transport> transport,
                                     const CommunicatorOptions& options = {});

  /// The nccl back end on the ranks and GPUs of `comm`, which is used only during this call.
  static Communicator from_nccl(ncclComm* comm, const CommunicatorOptions& options = {});

  class TUTTI_HIDDEN Impl;  ///< Internal, as is this constructor.
  explicit Communicator(std::unique_ptr<Impl> impl);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  ~Communicator();

  int rank() const;
  int ranks() const;
  Backend backend() const;

  /// A communicator of the ranks that pass this colour, in the order of their keys and then ranks.
  Communicator split(int color, int key = 0);

  /// Memory that peers read and write directly. Ordinary memory goes through the staging pool.
  Memory allocate(std::size_t bytes);

  /// Gives peers the same access to the caller's own memory, until the last copy of the result is
  /// destroyed. On a GPU the memory must come from cudaMalloc. Between processes on the CPU it must
  /// be whole pages of private memory. docs/communicator.md says when it may be freed.
  [[nodiscard]] Memory register_memory(void* data, std::size_t bytes);

  /// On a GPU, later calls are queued on this stream. At first it is the default stream.
  void use_stream(Stream stream);

  /// Waits for that stream, and throws what went wrong there. On the host it does nothing.
  void synchronize();

  /// On the host, a call returns when this rank's output is complete, and its buffers are its own
  /// again. On a GPU it returns once it is queued. In place, all of the buffer is working space.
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
  void call(CollectiveKind kind, const Input& input, const Output& output,
            const CallOptions& options = {});

  /// What `call` would run for these arguments, and why.
  AlgorithmChoice choice(CollectiveKind kind, const Input& input, const Output& output,
                         const CallOptions& options = {}) const;

  /// The buffers are this rank's local tensors, in row-major order.
  void reshard(const Layout& from, const Layout& to, const Input& input, const Output& output);

  void barrier();

  /// Every rank's plain value, from the host's memory on any back end. It is for set-up, not speed.
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> exchange(const Value& own) {
    std::vector<Value> all(ranks());
    exchange(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }
  void exchange(std::span<const std::byte> own, std::span<std::byte> all);

  /// Reads and verifies the file. From now on, the calls above choose it where it fits.
  Plan load(const std::string& path, const LoadOptions& options = {});
  Plan load(const VerifiedSchedule& schedule, const LoadOptions& options = {});

  /// Loads each .xml file there that is for this many ranks, in the order of their names.
  std::vector<Plan> load_folder(const std::string& path);

  /// Plans it, with every rank linked to every other. The plans that were used last are kept.
  Plan load(const Reshard& reshard);

  void run(const Plan& plan, const Input& input, const Output& output,
           const RunOptions& options = {});

 private:
  std::unique_ptr<Impl> impl_;
};

// An alias for the name in release 0.1.
using Choice = AlgorithmChoice;

}  // namespace tutti
