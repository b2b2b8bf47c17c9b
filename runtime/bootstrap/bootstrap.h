// The ranks of one communicator that live in this process, and their way to the others.
#pragma once

#include <tutti/runtime/bootstrap/call_record.h>
#include <tutti/runtime/common/executor.h>
#include <tutti/runtime/common/seconds.h>
#include <tutti/runtime/communicator.h>
#include <tutti/runtime/memory/allocator.h>

#include <exception>
#include <span>
#include <vector>

namespace tutti {

class PlanCache;

class Team {
 public:
  /// Throws a UsageError for an option that cannot be.
  Team(int ranks, const CommunicatorOptions& options);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  virtual ~Team() = default;

  int ranks() const { return ranks_; }
  const CommunicatorOptions& options() const { return options_; }
  std::int64_t slice_bytes() const { return options_.slice_bytes.value_or(256 << 10); }

  virtual std::shared_ptr<Allocator> allocator(int rank) const = 0;

  /// Null, unless all ranks are in this process.
  virtual PlanCache* pool() { return nullptr; }

  /// A call is `begin`, any of the functions below, and `end`. Where any of that throws, or the
  /// call cannot even begin, the rank must `abandon` it. That fails the communicator on every rank.
  virtual void begin(int rank, const CallRecord& call) = 0;
  virtual void end(int rank) = 0;
  [[noreturn]] virtual void abandon(int rank, const std::exception_ptr& error) = 0;

  /// Before `abandon`, so that peers hear of the cause before they feel an abort.
  virtual void announce(const std::exception_ptr& /*error*/) {}

  virtual void barrier(int rank) = 0;
  virtual void allgather(int rank, std::span<const std::byte> own, std::span<std::byte> all,
                         Seconds timeout) = 0;

  /// `members` are the ranks of this rank's new team, in their new order.
  virtual std::shared_ptr<Team> split(int rank, const std::vector<int>& members) = 0;

  /// Once for all the ranks of a process. The script must outlive the result.
  virtual std::unique_ptr<Executor> prepare(const Script& script) = 0;

  /// These two are no calls, but a rank must `abandon` what they throw. On the host there is no
  /// stream, and nothing is left to wait for.
  virtual void use_stream(int rank, Stream stream);
  virtual void synchronize(int /*rank*/) {}

  /// For a rank that waits for something other than this team. Throws if the team has failed or its
  /// ranks disagree, and gives a peer that is gone and has left that rank's calls undone.
  virtual std::optional<int> look_around(int /*rank*/) { return std::nullopt; }

  /// Outside any call: the rank will make no more.
  virtual void leave(int rank) = 0;

  template <class T>
  std::vector<T> collect(int rank, const T& own, Seconds timeout) {
    std::vector<T> all(ranks_);
    allgather(rank, std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)),
              timeout);
    return all;
  }

 private:
  int ranks_;

  CommunicatorOptions options_;
};

/// Throws a UsageError.
void check_options(int ranks, const CommunicatorOptions& options);

}  // namespace tutti
