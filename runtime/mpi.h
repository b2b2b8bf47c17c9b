// Communicator::from_mpi. All of it is in this header, so it is built against the caller's own MPI,
// and the library needs none.
#pragma once

#include <tutti/runtime/communicator.h>
#include <tutti/runtime/transport.h>

#include <mpi.h>

#include <chrono>
#include <string>
#include <thread>
#include <vector>

namespace tutti {

/// Internal.
class MpiTransport final : public Transport {
 public:
  /// Takes over `comm`, which nothing else uses, so its messages never meet the caller's.
  explicit MpiTransport(MPI_Comm comm) : comm_(comm) {
    MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm_, &rank_);
    MPI_Comm_size(comm_, &ranks_);
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  ~MpiTransport() override {
    int is_over = 0;
    MPI_Finalized(&is_over);
    // MPI cannot take a send back, so what was under way in a failure is never freed.
    if (done_ < requests_.size())
      static_cast<void>(memory_.release());  // NOLINT(bugprone-unused-return-value)
    else if (is_over == 0)
      MPI_Comm_free(&comm_);
  }

  static std::unique_ptr<Transport> duplicate(MPI_Comm parent,
                                              std::chrono::duration<double> timeout) {
    const auto start = std::chrono::steady_clock::now();
    auto comm = std::make_unique<MPI_Comm>();
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Comm_idup(parent, comm.get(), &request));
    for (int is_done = 0;; std::this_thread::yield()) {
      check(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
      if (is_done != 0) return std::make_unique<MpiTransport>(*comm);
      if (std::chrono::steady_clock::now() - start <= timeout) continue;
      // MPI cannot cancel the request, and may still write the handle.
      static_cast<void>(comm.release());  // NOLINT(bugprone-unused-return-value)
      throw EnvironmentError("timed out: not every rank has called Communicator::from_mpi");
    }
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }

  void start(std::span<const Message> sends, std::span<const Message> receives,
             const std::shared_ptr<void>& memory) override {
    *memory_ = memory;
    requests_.clear();
    done_ = 0;
    for (const auto& [peer, bytes] : receives)
      check(MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, comm_,
                      &requests_.emplace_back(Request{peer}).handle));
    for (const auto& [peer, bytes] : sends)
      check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, comm_,
                      &requests_.emplace_back(Request{peer}).handle));
  }

  std::optional<int> poll() override {
    for (; done_ < requests_.size(); ++done_) {
      int is_done = 0;
      check(MPI_Test(&requests_[done_].handle, &is_done, MPI_STATUS_IGNORE));
      if (is_done == 0) return requests_[done_].peer;
    }
    return std::nullopt;
  }

  std::unique_ptr<Transport> split(int color, int new_rank) override {
    // This has no deadline, but all ranks have just met in a call that had one.
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(comm_, color, new_rank, &part));
    return std::make_unique<MpiTransport>(part);
  }

 private:
  struct Request {
    int peer;
    MPI_Request handle = MPI_REQUEST_NULL;
  };

  static void check(int status) {
    if (status == MPI_SUCCESS) return;
    std::string text(MPI_MAX_ERROR_STRING, '\0');
    int size = 0;
    MPI_Error_string(status, text.data(), &size);
    throw EnvironmentError("MPI failed: " + text.substr(0, size));
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int ranks_ = 0;
  std::vector<Request> requests_;
  std::size_t done_ = 0;
  std::unique_ptr<std::shared_ptr<void>> memory_ = std::make_unique<std::shared_ptr<void>>();
};

template <class MpiComm>
Communicator Communicator::from_mpi(MpiComm comm, const CommunicatorOptions& options) {
  int has_begun = 0;
  MPI_Initialized(&has_begun);
  if (has_begun == 0) throw UsageError("MPI_Init must come before Communicator::from_mpi");
  return from_transport(MpiTransport::duplicate(comm, options.timeout), options);
}

}  // namespace tutti
