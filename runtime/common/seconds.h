#pragma once

#include <chrono>

namespace tutti {

using Seconds = std::chrono::duration<double>;

}  // namespace tutti
