#pragma once

#include <tutti/runtime/bootstrap/shm_bootstrap.h>
#include <tutti/runtime/cpu/fifo.h>
#include <tutti/runtime/cpu/loans.h>
#include <tutti/runtime/cpu/reduce_copy.h>
#include <tutti/runtime/pass.h>
#include <tutti/runtime/script.h>

#include <span>
#include <vector>

namespace tutti::cpu {

/// What the interpreters of one plan share.
struct Shared {
  const Script& script;
  Group& group;
  Loans loans;
  Fifo* fifos;  ///< By connection.
  std::byte* workspace;
  InstructionSet instruction_set;
};

/// Drives all the blocks of one rank from one thread: it runs each as far as it will go, and waits
/// only when none can move.
class alignas(64) Interpreter {
 public:
  Interpreter(Shared& shared, int rank);

  void run(const Call& call);

 private:
  /// Where a block stands. Its counts of messages run on from call to call.
  struct alignas(64) Cursor {
    BlockEntry block{};
    int next = 0;
    std::uint64_t received = 0;
    std::uint64_t sent = 0;
    std::uint64_t sent_before_pass = 0;
    std::uint64_t last_loan = 0;  // or another message that must be taken before the pass ends
    int last_send = none;
    std::uint64_t known_taken = 0;  // saves reading the receiver's cache line
  };

  struct Obstacle {
    Wait wait = Wait::nothing;
    int peer = none;
    int command = none;
  };

  void run_steps(const Pass& pass);
  bool advance(const Pass& pass);
  Obstacle find_obstacle(Cursor& cursor);
  bool is_taken(Cursor& sender, std::uint64_t message) const;
  void execute(Cursor& cursor, const Pass& pass);
  void move_small(const Cursor& cursor, const Command& command, const Pass& pass) const;
  void move(Cursor& cursor, const Command& command, const Pass& pass);
  Parcel open_message(const Cursor& cursor, const Pass& pass) const;
  Parcel address_message(Cursor& cursor, const Pass& pass, const Range& own,
                         const Parcel& received) const;
  std::optional<Diagnostic> explain(const std::function<bool(int)>& blames);

  Cursor& cursor_of(int block) { return cursors_[block - entry_.first_block]; }

  Shared& shared_;
  const Script& script_;
  const RankEntry& entry_;
  int rank_;
  int largest_count_ = 1;  // of its steps
  bool only_sends_ = true;
  std::vector<Cursor> cursors_;
  std::vector<Cursor*> unfinished_;

  // Of the call at hand.
  std::uint64_t signature_ = 0;
  Mover mover_{DataType::f32, Op::sum, InstructionSet::portable};
  bool streams_ = false;
  bool fits_envelopes_ = false;  // every message of the pass at hand
};

}  // namespace tutti::cpu
