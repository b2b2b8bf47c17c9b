#pragma once

#include <tutti/runtime/common/executor.h>

#include <memory>

namespace tutti {
class Group;
}

namespace tutti::cpu {

/// The script and the group must outlive the result.
std::unique_ptr<Executor> make_executor(const Script& script, Group& group);

}  // namespace tutti::cpu
