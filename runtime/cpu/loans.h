// Which sends need no copy. Such a send lends the receiver its own chunks to read, and whichever
// step next overwrites them first waits until the message has been taken.
//
// That wait is new, so it could hang. A send lends only if the receive comes before the overwrite
// in one order in which the whole schedule can run: that order then still holds.
//
// A loan can come back filled. Where a fused step answers the lender, who would only copy the
// answer over what it lent, the step writes it there itself. Each cache line then crosses once, not
// twice.
#pragma once

#include <tutti/dsl/support/lists.h>
#include <tutti/runtime/script.h>

#include <vector>

namespace tutti::cpu {

struct Loans {
  explicit Loans(const Script& script);

  /// All by command.
  std::vector<bool> lends;
  std::vector<bool> answers;  ///< It may put its message where the one that it receives was lent.
  std::vector<bool> is_answered;  ///< It is the lender of such a step.

  Lists recalls;              ///< The sends that must have been taken before it writes.
  std::vector<int> blocks;    ///< The block that it stands in.
  std::vector<int> ordinals;  ///< For a send: the messages of its block in a pass, up to its own.
};

}  // namespace tutti::cpu
