// The duration type of the runtime's timeouts.
#pragma once

#include <chrono>

namespace tutti {

using Seconds = std::chrono::duration<double>;

}  // namespace tutti
