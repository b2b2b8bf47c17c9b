// Builds schedules for tests, either from a short text notation (a "sketch") or by compiling.
#pragma once

#include <tutti/compiler/compile.h>
#include <tutti/compiler/verify/verify.h>
#include <tutti/dsl/tensor/reshard.h>

#include <string>
#include <string_view>
#include <vector>

namespace tutti::test {

/// Returns the MSCCL XML for a sketch. Each line of the sketch becomes one XML element on the line
/// of the same number, not counting leading blank lines. Omitted attributes get defaults, and an
/// address such as i0 is a buffer (i, o or s) and a chunk offset. For example:
///
///   allgather ngpus=2 nchunksperloop=2 inplace=1     The collective, and attributes of <algo>.
///   gpu s_chunks=1                                   Ids are assigned in order.
///   tb send=1 recv=1
///   rrc i0 o1 cnt=2 depid=1 deps=0 hasdep=1          Step type, the addresses it uses, attributes.
std::string sketch_xml(std::string_view text);

/// Parses a sketch as the file "x.xml", without verifying it.
Schedule sketch(std::string_view text);

/// Compiles the built-in program `name`. Each of `settings` is a parameter, as "key=value".
VerifiedSchedule built_in(std::string_view name, std::string_view topology,
                          const std::vector<std::string>& settings = {},
                          const CompileOptions& options = {});

/// Compiles `program` for a fully connected topology.
VerifiedSchedule compiled(const Program& program, const CompileOptions& options = {});

/// Parses "shape | mesh | placements", such as "4x4 | 2x2 | S(0),R".
Layout layout_of(std::string_view text);

/// Compiles `reshard` for the named topology, or by default for a fully connected one that has the
/// ranks of both meshes.
VerifiedSchedule compile_reshard(const Reshard& reshard, const std::string& topology = "",
                                 const CompileOptions& options = {});

/// Returns `custom` with one output specified as the identity, so that any program implements it.
Collective with_identity_output(Collective custom);

/// Returns a program for any collective, which sends each output part directly from its sources.
Program direct_program(const Collective& collective);

/// Returns a rank's steps on one line, with "|" between thread blocks. "after B.S" marks a
/// dependency on step S of thread block B. For example:
///
///   s input[0]; r -> input[1] | cpy input[0] -> output[0] after 0.1
std::string outline(const VerifiedSchedule& verified, int rank);

}  // namespace tutti::test
