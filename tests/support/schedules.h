// Schedules for tests: written out in a short notation, or compiled.
#pragma once

#include <tutti/compiler/compile.h>
#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/tensor/reshard.h>

#include <string>
#include <string_view>
#include <vector>

namespace tutti::test {

/// One element a line, so line N of the text is line N of the schedule's file, "x.xml":
///
///   allgather ngpus=2 nchunksperloop=2 inplace=1     The collective, and attributes of <algo>.
///   gpu s_chunks=1                                   Ids count up by themselves.
///   tb send=1 recv=1
///   rrc i0 o1 cnt=2 depid=1 deps=0 hasdep=1          The type, the addresses it uses, the rest.
std::string sketch_xml(std::string_view text);
Schedule sketch(std::string_view text);

VerifiedSchedule built_in(std::string_view name, std::string_view topology,
                          const std::vector<std::string>& settings = {},
                          const CompileOptions& options = {});

/// For `full:N`.
VerifiedSchedule compiled(const Program& program, const CompileOptions& options = {});

/// "4x4 | 2x2 | S(0),R": a shape, a mesh and placements.
Layout layout_of(std::string_view text);

/// For `full:N` with the ranks of both meshes, unless a topology is named.
VerifiedSchedule resharded(const Reshard& reshard, const std::string& topology = "",
                           const CompileOptions& options = {});

/// Any collective, with each output part straight from its sources.
Program direct(const Collective& collective);

/// "s input[0]; r -> input[1] | cpy input[0] -> output[0] after 0.1": a rank's blocks and steps.
std::string outline(const VerifiedSchedule& verified, int rank);

}  // namespace tutti::test
