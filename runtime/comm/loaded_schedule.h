// Turns a request to load a schedule into the state behind a Plan: finds or compiles the schedule,
// and lowers it to the execution plans that the backend needs.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/communicator.h>

#include <variant>

namespace tutti {

/// What a rank asks to load.
struct PlanRequest {
  struct File {
    std::string path;
    bool skips_other_rank_counts = false;

    bool operator==(const File&) const = default;
  };

  struct BuiltIn {
    std::string_view program;
    std::string_view program_for_unregistered;  ///< See BuiltInChoice.
    std::optional<int> root;
    Protocol protocol = Protocol::simple;

    bool operator==(const BuiltIn&) const = default;
  };

  std::variant<File, VerifiedSchedule, Reshard, BuiltIn> source;
  std::optional<bool> in_place{};  ///< See LoadOptions.

  bool operator==(const PlanRequest& other) const;
};

/// The sizes of the buffers that one rank must pass to a plan.
struct RequiredBuffers {
  int input_parts = 0;   ///< 0 if this rank has no input.
  int output_parts = 0;  ///< 0 if this rank has no output.
  /// For an in-place plan: the distance from the start of the input to the start of the output, in
  /// parts. It is negative if the input lies within the output and starts after it.
  int output_offset = 0;
  bool is_idle = false;  ///< See CallArgs::is_idle.
  /// In a reshard: the sizes of this rank's local tensors.
  std::int64_t input_elements = 0;
  std::int64_t output_elements = 0;
};

class PlanCache;

/// A verified schedule in one in-place mode, with its execution plans and executors. Ranks that are
/// threads share one State.
struct Plan::State {
  VerifiedSchedule schedule;
  Collective collective;
  std::vector<RequiredBuffers> buffers{};  ///< Indexed by rank.
  std::int64_t max_box_elements = 0;
  std::uint64_t call_kind = 0;  ///< The CallRecord::kind of calls that run this plan.
  PlanSet plans{};

  // Communicator::Impl::load fills in the remaining fields.
  std::weak_ptr<PlanCache> owner{};  ///< Identifies the communicator that loaded the plan.
  std::int64_t number = 0;           ///< The load's sequence number on that communicator, from 1.
  /// Indexed by rank. Null for the ranks of other processes.
  std::vector<std::unique_ptr<Executor>> executors{};
};

/// Reads or compiles the schedule, and lowers it as the backend requests. Does not communicate.
/// Returns null if the file is for another rank count and the request allows skipping it.
std::shared_ptr<Plan::State> load_schedule(const PlanRequest& request, int ranks,
                                           const BackendContext& context);

/// Returns a hash of the schedule, its in-place mode, and the options that affect slicing and
/// access. Processes compare these hashes to check that they have loaded compatible plans.
std::uint64_t fingerprint(const Plan::State& plan, const CommunicatorOptions& options);

}  // namespace tutti
