// Runs any schedule over a Transport.
//
// Every rank levels the whole schedule alike: a step is in the first round that its block, its
// dependency and its message allow, and a message takes one round. A round is a rank's steps, which
// leave what they send in staging and take what they receive from there, and then one group of
// messages. No receive is posted later than its send, so the transport need not buffer; and it
// never touches the caller's memory, so a call that fails can return.
#pragma once

#include <tutti/runtime/engine.h>

namespace tutti {

class MessageTeam;

std::unique_ptr<Executor> make_rounds_executor(const Script& script, MessageTeam& team);

}  // namespace tutti
