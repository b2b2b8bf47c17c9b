// The LL protocol: every four bytes of data travel beside a flag, so a message needs no fence.
//
// Its stamp goes first, and only says whose call it is. Nothing else is ordered by a message, so a
// block waits for every sibling whose chunks it touches.
#pragma once

#include <tutti/runtime/cuda/fifos.h>
#include <tutti/runtime/cuda/mover.h>
#include <tutti/runtime/pass.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class LowLatency : public Fifos<Block> {
 public:
  using Fifos<Block>::Fifos;

  /// These two by one lane each.
  TUTTI_DEVICE bool await_message(const Step& step) const {
    return this->await_stamp(step, [&](Word& word) { return block_.load_relaxed(word); });
  }
  TUTTI_DEVICE bool await_room(const Step& step) const { return this->await_slot(step); }

  /// By one lane, while others wait. The messages are no ranges, and stay out of the flow.
  TUTTI_DEVICE void prepare(const Pass& pass, const Step& step) const {
    block_.desk().flow = pass.flow(step.command, {}, {});
  }

  /// By all lanes. False on one that gave up waiting.
  TUTTI_DEVICE bool move(const Pass& pass, const Step& step, const Mover&) const {
    const Command& command = step.command;
    const StepType type = command.type;
    if (sends(type) && block_.lane() == 0)
      block_.store_relaxed(this->stamp_of(station_.out, sent_), stamp(sent_, job_.signature()));

    const Flow& flow = block_.desk().flow;
    const auto bytes = static_cast<unsigned>(flow.bytes);
    const unsigned per_chunk = (bytes + line_bytes - 1) / line_bytes;
    const unsigned lines = command.count * per_chunk;
    for (unsigned line = block_.lane(); line < lines; line += block_.lanes()) {
      const auto chunk = static_cast<int>(line / per_chunk);
      const unsigned at = line % per_chunk * line_bytes;
      const Stretch stretch{pass, chunk, at, std::min(bytes - at, unsigned{line_bytes})};
      // The local loads go first, and are under way while it waits.
      const Word operand = reduces(type) ? stretch.gather(flow.operand) : 0;
      Word result = receives(type) ? 0 : stretch.gather(flow.from);
      if (receives(type) && !receive(step, line, result)) return false;
      if (reduces(type))
        result = word_of(combine(job_.call.type, job_.call.op, pack_of(result), pack_of(operand)));
      if (sends(type)) send(line, result);
      if (writes_dst(type)) stretch.scatter(flow.to, result);
    }
    if (sends(type)) sweep(lines);
    return true;
  }

  /// By one lane, once all have moved. A release is a fence, so few messages pay for one.
  TUTTI_DEVICE void publish(StepType type) const {
    if (receives(type) && (taken_ + 1) % ll_batch == 0)
      block_.store_release(station_.in.credit->taken, taken_ + 1, station_.in.scope);
  }

 private:
  using Fifos<Block>::block_;
  using Fifos<Block>::job_;
  using Fifos<Block>::sent_;
  using Fifos<Block>::station_;
  using Fifos<Block>::taken_;

  static constexpr unsigned line_bytes = 8;  // of data
  static constexpr Word flags = Word{1} << Block::flag_bits;
  static_assert(flags >= 4 * ll_depth);

  TUTTI_DEVICE static Pack pack_of(Word word) {
    return {{static_cast<std::uint32_t>(word), static_cast<std::uint32_t>(word >> 32), 0, 0}};
  }
  TUTTI_DEVICE static Word word_of(const Pack& pack) {
    return pack.words[0] | Word{pack.words[1]} << 32;
  }

  /// The bytes of a chunk that one line holds. In a box they may span rows.
  struct Stretch {
    const Pass& pass;
    int chunk;
    unsigned at;
    unsigned bytes;

    template <class Visit>
    TUTTI_DEVICE void for_each_row(const Range& range, Visit visit) const {
      for (unsigned done = 0; done < bytes;) {
        const Pass::Spot spot = pass.locate(range + chunk, at + done);
        const auto width = static_cast<unsigned>(std::min<std::int64_t>(spot.left, bytes - done));
        visit(spot.address, 8 * done, std::min(width, unsigned{line_bytes}));
        done += width;
      }
    }

    TUTTI_DEVICE Word gather(const Range& range) const {
      Word word = 0;
      for_each_row(range, [&](const std::byte* from, unsigned shift, unsigned width) {
        word |= word_of(load(from, width)) << shift;
      });
      return word;
    }

    TUTTI_DEVICE void scatter(const Range& range, Word word) const {
      for_each_row(range, [&](std::byte* to, unsigned shift, unsigned width) {
        store(to, pack_of(word >> shift), width);
      });
    }
  };

  /// The zeros of a new FIFO count as a first lap of messages.
  TUTTI_DEVICE static Word flag(Word message) { return (message + ll_depth) % flags; }

  TUTTI_DEVICE Line* lines_of(const Link& link, Word message) const {
    return reinterpret_cast<Line*>(this->slot(link, message));
  }

  TUTTI_DEVICE void send(unsigned line, Word data) const {
    const Word high = flag(sent_) << 32;
    block_.store_line(lines_of(station_.out, sent_)[line],
                      {high | (data & 0xffffffff), high | data >> 32});
  }

  TUTTI_DEVICE bool receive(const Step& step, unsigned line, Word& data) const {
    return this->waiter_.until(Wait::message, step.number, station_.in.peer, [&] {
      const Line found = block_.load_line(lines_of(station_.in, taken_)[line]);
      data = (found.first & 0xffffffff) | found.second << 32;
      return found.first >> 32 == flag(taken_) && found.second >> 32 == flag(taken_);
    });
  }

  /// A line that short messages leave alone would keep its flag until that came round again. So
  /// twice in each round of the flags, every slot is written to its end.
  TUTTI_DEVICE void sweep(unsigned lines) const {
    if (flag(sent_) % (flags / 2) >= ll_depth) return;
    const auto end = static_cast<unsigned>(station_.out.slot_bytes / sizeof(Line));
    for (unsigned line = lines + block_.lane(); line < end; line += block_.lanes()) send(line, 0);
  }
};

}  // namespace tutti::cuda
