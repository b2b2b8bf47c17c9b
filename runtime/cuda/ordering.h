// What a GPU's blocks must wait for beyond their messages, and which messages need no slot.
//
// Under Simple a message orders all that came before it, as the verifier assumes. Under LL it
// orders only its own data, so a step also waits for every step of another block whose chunks it
// touches. The schedule already runs those first, so such a wait adds no hang.
//
// A send may write straight to where a plain receive would copy it, if the schedule finishes every
// earlier use of that place before the send begins. That too adds no wait.
#pragma once

#include <tutti/dsl/support/lists.h>
#include <tutti/runtime/script.h>

#include <vector>

namespace tutti::cuda {

struct Ordering {
  Ordering(const Script& script, bool is_low_latency);

  /// All by command.
  Lists waits;  ///< Commands in other blocks of its rank; at most one a block.
  std::vector<bool> signals;
  std::vector<bool> is_direct;  ///< For a send.
};

}  // namespace tutti::cuda
