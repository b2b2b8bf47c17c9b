#pragma once

#include <tutti/dsl/api.h>
#include <tutti/dsl/chunk.h>
#include <tutti/dsl/collective.h>
#include <tutti/dsl/options.h>

#include <memory>
#include <string>
#include <string_view>

namespace tutti {

struct ChunkGraph;

/// An algorithm for a collective. It means what its sends and reductions would do one after
/// another; the compiler finds which of them can run at the same time.
class TUTTI_API Program {
 public:
  explicit Program(Collective collective, SourceLocation where = SourceLocation::current());
  Program(Program&&) = default;
  Program& operator=(Program&&) = default;

  const Collective& collective() const;

  /// In place, these are two names for one buffer, or one is a part of the other.
  Buffer input() const;
  Buffer output() const;

  /// The scratch buffer of that name. It starts empty, and grows as it is written.
  Buffer scratch(std::string_view name, SourceLocation where = SourceLocation::current());

  /// Labels what follows, in errors and dumps. It is no barrier.
  void phase(std::string label);

  /// The options to compile with where the caller names none.
  void defaults(const CompileOptions& options);
  const CompileOptions& defaults() const;

  /// Internal.
  const ChunkGraph& graph() const;

 private:
  std::shared_ptr<Recorder> recorder_;
};

}  // namespace tutti
