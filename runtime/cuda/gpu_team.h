// Ranks whose data is on GPUs. They meet by way of a team on the host, and a call only queues work.
//
// So a fault in a kernel shows later: in `synchronize`, or at the start of another call.
#pragma once

#include <tutti/runtime/bootstrap/bootstrap.h>
#include <tutti/runtime/common/packed_error.h>
#include <tutti/runtime/cuda/gpu_plan.h>

#include <functional>
#include <map>
#include <mutex>

namespace tutti::cuda {

class GpuTeam : public Team {
 public:
  /// A rank of this process.
  struct Seat {
    Gpu gpu;
    Stream stream = nullptr;
    std::shared_ptr<Queue> queue{};  ///< One for all that share the GPU.
  };

  /// `gpus` are those of the ranks from `first_rank` on.
  GpuTeam(std::shared_ptr<Team> host, int first_rank, const std::vector<Gpu>& gpus,
          const CommunicatorOptions& options);
  ~GpuTeam() override;

  Team& host() const { return *host_; }
  int first_rank() const { return first_rank_; }
  const Seat& seat(int rank) const { return seats_[rank - first_rank_]; }
  Alarm* alarm() const { return reinterpret_cast<Alarm*>(alarm_.get()); }
  Word* stalls() const { return reinterpret_cast<Word*>(alarm_.get() + sizeof(Alarm)); }

  std::shared_ptr<Allocator> allocator(int rank) const override;
  void begin(int rank, const CallRecord& call) override;
  void end(int rank) override { host_->end(rank); }
  [[noreturn]] void abandon(int rank, const std::exception_ptr& error) override;
  void barrier(int rank) override { host_->barrier(rank); }
  void allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                 Seconds timeout) override {
    host_->allgather(rank, own, all, timeout);
  }
  std::shared_ptr<Team> split(int rank, const std::vector<int>& members) override;
  std::unique_ptr<Executor> prepare(const Script& script) final;
  void use_stream(int rank, Stream stream) override { seats_[rank - first_rank_].stream = stream; }
  void synchronize(int rank) override;
  void leave(int rank) override;

  /// Waits for the rank's calls so far, and throws what went wrong in them.
  void drain(int rank);

 protected:
  virtual std::unique_ptr<GpuPlan> make_plan(const Script& script, int number) = 0;

  /// Makes all that is queued end soon.
  virtual void abort();

  /// Of a wait that was given up.
  virtual std::string cause() const;

  /// Throws what the alarm tells, if anything; and what a capture does not allow.
  void check_call(int rank, bool is_capturable);

  /// For a part of this team.
  CommunicatorOptions options_of(int rank) const;

  /// As the last rank of this process leaves.
  void disconnect_plans();
  void leak_plans();
  bool has_plans() const { return !plans_.empty(); }

 private:
  struct Entry {
    std::unique_ptr<GpuPlan> plan;
    std::weak_ptr<void> lease{};  // of its Executor
  };

  bool is_alarmed() const;
  void await(int rank, const std::function<bool()>& is_done);
  void look_for_capture(int rank);
  void stop(int rank);
  [[noreturn]] void explain(int rank);
  Diagnostic describe_stall(std::optional<int> lost) const;
  void free_unused_plans();

  std::shared_ptr<Team> host_;
  int first_rank_;
  std::vector<Seat> seats_;
  Owned alarm_;
  std::atomic<bool> has_met_capture_ = false;  // in a fault
  std::mutex mutex_;                           // for what follows
  std::map<int, Entry> plans_;
  int loads_ = 0;
  std::exception_ptr error_;
};

/// Every rank does `work`. If it throws on any, all throw that. It is for set-up, outside any call.
template <class Work>
void together(Team& team, int rank, Work work) {
  for (const PackedError& error : team.collect(rank, capture_error(work), team.options().timeout))
    error.raise();
}

/// The rank's own, by the options.
Gpu open_gpu(int rank, const CommunicatorOptions& options);

}  // namespace tutti::cuda
