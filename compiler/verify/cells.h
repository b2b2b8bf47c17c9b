// Numbers every chunk of every rank, so that two names for one chunk have one number.
#pragma once

#include <tutti/compiler/verify/findings.h>
#include <tutti/compiler/verify/wiring.h>
#include <tutti/dsl/collective.h>

#include <array>
#include <optional>
#include <vector>

namespace tutti {

/// The first cell of each range that a step touches.
struct Touch {
  int read = none;
  int write = none;
  int count = 0;
};

class Cells {
 public:
  /// Gives nothing, and reports `malformed`, where a range lies outside its buffer or partly over
  /// the other range of its step.
  static std::optional<Cells> lay_out(const Wiring& wiring, const Collective& collective,
                                      Findings& findings);

  int size() const { return size_; }

  int at(int rank, Address address) const {
    return starts_[rank][static_cast<int>(address.buffer)] + address.offset;
  }

  /// A copy onto itself touches nothing.
  Touch touched_by(const Wiring& wiring, int node) const {
    const Step& step = wiring.step(node);
    const int rank = wiring.block_of(node).rank;
    const Touch touch{.read = reads_src(step.type) ? at(rank, step.src) : none,
                      .write = writes_dst(step.type) ? at(rank, step.dst) : none,
                      .count = step.count};
    const bool idle =
        step.type == StepType::nop || (step.type == StepType::cpy && touch.read == touch.write);
    return idle ? Touch{} : touch;
  }

 private:
  std::vector<std::array<int, 3>> starts_;  // by rank and BufferKind
  int size_ = 0;
};

}  // namespace tutti
