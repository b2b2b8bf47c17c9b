#pragma once

#include <tutti/compiler/schedule/xml.h>
#include <tutti/compiler/simulate/simulator.h>

namespace tutti {

/// Writes the passes that were played as Trace Event JSON, which Perfetto opens: a process for each
/// rank, a thread for each block, an arrow for each message, and the critical path on top.
void write_trace(const StepGraph& step_graph, const Prediction& prediction, const Sink& sink);

}  // namespace tutti
