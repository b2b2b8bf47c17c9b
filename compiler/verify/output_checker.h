// Reports on the symbolic outputs of a schedule or of an MSCCL++ plan.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/dsl/mismatch.h>

#include <optional>
#include <string>

namespace tutti {

/// A subclass supplies the outputs, and names the steps. A step is an origin in the ValueTable.
class OutputChecker {
 public:
  OutputChecker(const OutputChecker&) = delete;
  OutputChecker& operator=(const OutputChecker&) = delete;

 protected:
  explicit OutputChecker(Findings& findings) : findings_(findings) {}
  ~OutputChecker() = default;

  virtual SymbolicOutputs outputs() const = 0;
  /// Returns the last step that writes the chunk, or `none`.
  virtual int last_writer(OutputChunk chunk) const = 0;
  virtual std::string describe_step(int step) const = 0;
  virtual int line_of_step(int step) const = 0;
  virtual int line_of_rank(int rank) const = 0;

  void report_uninitialized_read(int step, const std::string& chunk);

  /// `computed` is the collective that the steps compute instead, if one is known.
  void report_wrong_chunks(const Collective& collective, const WrongChunks& wrong,
                           const std::optional<Collective>& computed);

  /// Warns if two ranks reduce the same inputs in different orders. Unless `checks_all` is set, it
  /// skips the outputs that the collective leaves unspecified.
  void warn_of_reduction_orders(const Collective& collective, bool checks_all);

  void warn_of_overwritten_input(int step);

 private:
  int line_of(OutputChunk chunk) const;

  Findings& findings_;
};

}  // namespace tutti
