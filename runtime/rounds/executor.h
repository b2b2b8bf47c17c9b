// Runs a schedule's rounds on the host, over a Transport.
#pragma once

#include <tutti/runtime/common/executor.h>

#include <memory>

namespace tutti {

class MessageTeam;

std::unique_ptr<Executor> make_rounds_executor(const Script& script, MessageTeam& team);

}  // namespace tutti
