// A schedule as plain data, one to one with MSCCL XML. docs/format.md says what it means. Nothing
// here is known to make sense until it has been verified.
#pragma once

#include <tutti/compiler/schedule/step_type.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

/// Waits until the thread block with this id has finished a step that signals, at `position` or
/// later.
struct Dependency {
  int block = 0;
  int position = 0;

  bool operator==(const Dependency&) const = default;
};

struct Step {
  StepType type = StepType::nop;
  bool signals = false;
  Address src{};
  Address dst{};
  int count = 0;
  std::optional<Dependency> after{};
  int line = 0;  ///< In the file that it was read from; likewise below.
};

struct ThreadBlock {
  int id = 0;
  std::optional<int> send_peer{};
  std::optional<int> recv_peer{};
  int channel = 0;
  std::vector<Step> steps{};
  int numbered_steps = 0;  ///< One more than the largest `s` in the file, which only loaders heed.
  int line = 0;
};

struct Gpu {
  int id = 0;
  std::array<int, 3> chunks{};  ///< As declared, by BufferKind.
  std::vector<ThreadBlock> blocks{};
  int line = 0;

  int declared(BufferKind buffer) const { return chunks[static_cast<int>(buffer)]; }
};

/// A way of writing a file that means nothing, but that no MSCCL runtime can read.
struct Quirk {
  int line = 0;
  std::string what{};  ///< "a tab".
};

struct Schedule {
  std::optional<std::string> name{};
  Protocol protocol = Protocol::simple;
  int channels = 1;
  int chunks_per_loop = 0;
  int ranks = 0;
  CollectiveKind kind = CollectiveKind::custom;
  std::string spelling{};  ///< Of the pattern. Empty for its own name.
  bool in_place = false;
  std::optional<bool> out_of_place{};
  std::optional<int> root{};
  std::optional<std::int64_t> min_bytes{};
  std::optional<std::int64_t> max_bytes{};
  std::optional<int> threads{};               ///< `nthreads`, which only msccl heeds.
  std::optional<Collective> specification{};  ///< A custom collective's, or a reshard's.
  std::vector<Gpu> gpus{};
  std::optional<Quirk> quirk{};  ///< The first in the file.
  std::string file{};
  int line = 0;

  /// Null, unless it is a reshard.
  const BoxTable* boxes() const { return specification ? specification->boxes() : nullptr; }

  std::string_view coll() const { return spelling.empty() ? tutti::name(kind) : spelling; }

  /// Whether it claims to be right in place, or out of place. It always claims one of them.
  bool allows(bool placed_in_place) const {
    return placed_in_place ? in_place : !in_place || out_of_place.value_or(false);
  }
};

/// "rrc input[2:4] -> output[2:4]".
std::string to_string(const Step& step);

}  // namespace tutti
