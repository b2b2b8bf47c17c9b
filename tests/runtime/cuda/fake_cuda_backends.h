#pragma once

#include <tutti/tests/fake_cuda/fake_cuda.h>
#include <tutti/tests/support/runs.h>

namespace tutti::test {

#ifdef __SANITIZE_THREAD__
inline constexpr bool sees_races = true;
#else
inline constexpr bool sees_races = false;
#endif

/// The machine, with a new stand-in for each run. That must end with no complaint.
Machine on_stand_in(Machine machine, const fake_cuda::Settings& settings = {});

/// For two ranks with one worker each: replays a graph of one long and many short broadcasts, which
/// is one cycle of the stand-in's LL flags. Throws if stale data is taken for new.
void replay_across_flag_cycles(Communicator& comm);

}  // namespace tutti::test
