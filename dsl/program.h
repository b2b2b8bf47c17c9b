// Program, the entry point of the DSL. docs/dsl.md describes how to write one.
#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/chunk.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace tutti {

struct ChunkGraph;

/// An algorithm for a collective, recorded as a sequence of sends and reductions (see chunk.h). The
/// semantics are sequential: the result is as if the operations ran one after another in program
/// order. The compiler finds out which of them can run concurrently.
class TUTTI_API Program {
 public:
  explicit Program(const Collective& collective, SourceLocation where = SourceLocation::current());
  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

  const Collective& collective() const;

  /// In place, the input and the output are the same memory, or one lies inside the other.
  Buffer input() const;
  Buffer output() const;

  /// Returns the scratch buffer called `name`, and creates it on first use. A scratch buffer starts
  /// empty and grows as it is written. The names "input" and "output" are reserved.
  Buffer scratch(std::string_view name, SourceLocation where = SourceLocation::current());

  /// Labels the operations that follow, for error messages and IR dumps. A phase is not a barrier.
  void phase(std::string label);

  /// Sets or returns the compile options that apply where the caller of `compile` sets none.
  void defaults(const CompileOptions& options, SourceLocation where = SourceLocation::current());
  const CompileOptions& defaults() const;

  /// Internal. Returns the operations recorded so far.
  const ChunkGraph& graph() const;

  /// Internal. Returns an independent copy. Existing buffers and chunks still refer to the
  /// original.
  Program clone() const;

 private:
  explicit Program(std::shared_ptr<Recorder> recorder) : recorder_(std::move(recorder)) {}

  std::shared_ptr<Recorder> recorder_;
};

}  // namespace tutti
