// From what a rank asks to load, to the state behind a Plan.
#pragma once

#include <tutti/runtime/common/backend_context.h>
#include <tutti/runtime/communicator.h>

#include <variant>

namespace tutti {

struct PlanRequest {
  struct File {
    std::string path;
    bool skips_other_rank_counts = false;

    bool operator==(const File&) const = default;
  };

  struct BuiltIn {
    std::string_view program;
    std::string_view program_for_ordinary_memory;  ///< Empty if it is the same.
    std::optional<int> root;
    Protocol protocol = Protocol::simple;

    bool operator==(const BuiltIn&) const = default;
  };

  std::variant<File, VerifiedSchedule, Reshard, BuiltIn> what;
  std::optional<bool> in_place{};

  bool operator==(const PlanRequest& other) const;
};

/// The buffers that one rank passes to a plan.
struct BufferShape {
  int input_parts = 0;  ///< 0 where the collective gives this rank no input; likewise the output.
  int output_parts = 0;
  int output_offset =
      0;                 ///< In place: the parts from the start of the input to that of the output.
  bool is_idle = false;  ///< In a reshard, the rank has neither a step nor an output.
  std::int64_t input_elements = 0;  ///< In a reshard, of the local tensor; likewise the output.
  std::int64_t output_elements = 0;
};

class PlanCache;

/// A verified schedule in one in-place mode. Ranks that are threads share one.
struct Plan::State {
  VerifiedSchedule schedule;
  Collective collective;
  std::vector<BufferShape> buffers{};  ///< By rank.
  std::int64_t max_box_elements = 0;
  std::uint64_t call_kind = 0;  ///< For its CallRecords.
  PlanSet plans{};

  // The communicator fills in the rest.
  std::weak_ptr<PlanCache> owner{};
  std::int64_t number = 0;  ///< Counts the communicator's loads from 1.
  std::vector<std::unique_ptr<Executor>>
      executors{};  ///< By rank. Those of other processes are null.
};

/// Reads or compiles the schedule, and lowers it as the back end asks. Returns null if the file is
/// for another rank count and the request allows skipping it.
std::shared_ptr<Plan::State> load_schedule(const PlanRequest& request, int ranks,
                                           const BackendContext& context);

/// Equal for plans that can run together.
std::uint64_t fingerprint(const Plan::State& plan, const CommunicatorOptions& options);

}  // namespace tutti
