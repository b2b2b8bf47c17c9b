// A schedule as rounds, for a transport that can do a group of sends and receives.
//
// Every rank levels the whole schedule alike: a step is in the first round that its block, its
// dependency and its message allow, and a message takes one round. A round is a rank's steps, which
// leave what they send in staging and take what they receive from there, and then one group of
// messages. No receive is posted later than its send, so the transport need not buffer; and it
// never touches the caller's memory, so a call that fails can return.
#pragma once

#include <tutti/runtime/script.h>

#include <vector>

namespace tutti {

/// One end of a message.
struct Post {
  int command = 0;
  int peer = 0;
  Berth berth{};
};

struct Round {
  std::vector<RoundStep> steps;
  std::vector<Post> sends;  ///< These two are in the script's order of the sending steps.
  std::vector<Post> receives;
};

struct Rounds {
  Rounds(const Script& script, int rank);

  std::vector<Round> list;  ///< Those in which the rank has a part.
  Berth end{};              ///< Of its staging, where each message has its own place.
  /// For so many passes at once. It is the same on every rank: the busiest one's staging must fit.
  std::int64_t slice_bytes(int passes) const;

 private:
  std::int64_t most_chunks_ = 1;
  std::int64_t most_slice_bytes_;
};

}  // namespace tutti
