// Runs verified schedules on real data. docs/runtime.md has the rules.
#pragma once

#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/op.h>
#include <tutti/dsl/tensor/reshard.h>
#include <tutti/runtime/data_type.h>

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
#include <utility>
#include <vector>

namespace tutti {

class Engine;
struct Team;

enum class Backend : std::uint8_t { cpu, cuda };

inline constexpr std::array<std::string_view, 2> backend_names{"cpu", "cuda"};

constexpr std::string_view name(Backend backend) {
  return backend_names[static_cast<int>(backend)];
}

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

  Void* data = nullptr;
  std::int64_t count = 0;
  DataType type = DataType::f32;
};

using Input = Elements<const void>;
using Output = Elements<void>;

/// Bytes where the back end works: in the host's memory, or in the GPU's. Copies share them.
class Memory {
 public:
  std::byte* address() const { return bytes_.get(); }
  std::size_t size() const { return size_; }

  void write(std::size_t offset, std::span<const std::byte> from) const;
  void read(std::size_t offset, std::span<std::byte> to) const;

 private:
  friend class Communicator;
  Memory(std::shared_ptr<Engine> engine, std::size_t size);

  std::byte* checked(std::size_t offset, std::size_t bytes) const;

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<std::byte> bytes_;
  std::size_t size_;
};

/// A verified schedule, bound to a communicator and a placement. Running it allocates nothing.
class Plan {
 public:
  const Collective& collective() const;

  struct State;

 private:
  friend class Communicator;
  explicit Plan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

struct CommunicatorOptions {
  Backend backend = Backend::cpu;
  /// How long a rank may wait with no progress.
  std::chrono::duration<double> timeout = std::chrono::seconds(60);
  /// The most of each chunk that moves at once, which sizes the FIFOs. Unset, it is tuned.
  std::optional<std::int64_t> slice_bytes{};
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

/// One rank's handle on a group of ranks. All ranks must make the same calls to `load`, `run`,
/// `reshard` and `barrier`, in the same order. Once a `run` has failed on any rank, every call
/// throws that error.
class Communicator {
 public:
  /// Runs `body` on a thread for each rank, and throws the first exception that leaves one.
  static void threads(int ranks, const std::function<void(Communicator&)>& body,
                      const CommunicatorOptions& options = {});

  Communicator(std::shared_ptr<Team> team, int rank) : team_(std::move(team)), rank_(rank) {}
  Communicator(Communicator&&) = default;
  Communicator& operator=(Communicator&&) = default;

  int rank() const { return rank_; }
  int ranks() const;

  /// Reads and verifies the file.
  Plan load(const std::string& path, const LoadOptions& options = {});
  Plan load(const VerifiedSchedule& schedule, const LoadOptions& options = {});

  /// Plans it, with every rank linked to every other. The plans that were used last are kept.
  Plan load(const Reshard& reshard);

  /// Returns when this rank's output is complete, and its buffers are its own again. In place, all
  /// of the buffer is working space.
  void run(const Plan& plan, Input input, Output output, const RunOptions& options = {});

  /// Loads and runs. The buffers are this rank's local tensors, in row-major order.
  void reshard(const Layout& from, const Layout& to, Input input, Output output);

  void barrier();

  Memory allocate(std::size_t bytes);

 private:
  template <class Test>
  const Plan* find_reshard(Test test);

  std::shared_ptr<Team> team_;
  int rank_;
  int loads_ = 0;
  std::vector<std::pair<Reshard, Plan>> reshards_;  // the last used first
  std::uint32_t calls_ = 0;
};

}  // namespace tutti
