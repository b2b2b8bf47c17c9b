#pragma once

#include <tutti/tests/stand_in/stand_in.h>
#include <tutti/tests/support/runs.h>

namespace tutti::test {

/// The machine, with a new stand-in for each run. That must end with no complaint.
Machine on_stand_in(Machine machine, const stand_in::Settings& settings = {});

}  // namespace tutti::test
