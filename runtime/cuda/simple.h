// The Simple protocol: a message's data, and then its stamp with a release.
//
// Where the plan allows, the data goes straight into the receiver's buffer, and only the stamp uses
// the FIFO. A receiver in another launch first greets the sender, since until then that buffer
// belongs to whatever came earlier on its stream.
#pragma once

#include <tutti/runtime/cuda/fifos.h>
#include <tutti/runtime/cuda/mover.h>
#include <tutti/runtime/pass.h>

namespace tutti::cuda {

template <BlockPolicy Block>
class Simple : public Fifos<Block> {
 public:
  TUTTI_DEVICE Simple(const Launch& launch, const Station& station, Block& block)
      : Fifos<Block>(launch, station, block), launch_(launch) {
    const Link& in = station.in;
    if (block.lane() == 0 && needs_greeting(in))
      block.store_release(in.credit->greeting, greeting(), in.scope);
  }

  /// These two by one lane each.
  TUTTI_DEVICE bool await_message(const Step& step) const {
    return this->await_stamp(
        step, [&](Word& word) { return block_.load_acquire(word, station_.in.scope); });
  }

  TUTTI_DEVICE bool await_room(const Step& step) const {
    const Link& out = station_.out;
    const auto is_greeted = [&] {
      return block_.load_acquire(out.credit->greeting, out.scope) == greeting();
    };
    return this->await_slot(step) &&
           (!step.sends_directly || !needs_greeting(out) ||
            this->waiter_.until(Wait::slot, step.number, out.peer, is_greeted));
  }

  /// By one lane, while others wait.
  TUTTI_DEVICE void prepare(const Pass& pass, const Step& step) const {
    const Command& command = step.command;
    Range received;
    if (receives(command.type))
      received = step.receives_directly && allows_direct(pass, station_.in)
                     ? pass[command.dst]
                     : pass.side_by_side(this->slot(station_.in, this->taken_));
    Range sent;
    if (sends(command.type))
      sent = step.sends_directly && allows_direct(pass, station_.out)
                 ? far_range(pass, step.far_dst)
                 : pass.side_by_side(this->slot(station_.out, this->sent_));
    block_.desk().flow = pass.flow(command, received, sent);
  }

  /// By all lanes.
  TUTTI_DEVICE bool move(const Pass& pass, const Step&, const Mover& mover) const {
    pass.for_each_transfer(block_.desk().flow,
                           [&](const Transfer& transfer) { mover.move(transfer); });
    return true;
  }

  /// By one lane, once all have moved.
  TUTTI_DEVICE void publish(StepType type) const {
    const Link& out = station_.out;
    const Link& in = station_.in;
    const Word sent = stamp(this->sent_, job_.signature());
    if (sends(type)) block_.store_release(this->stamp_of(out, this->sent_), sent, out.scope);
    if (receives(type)) block_.store_release(in.credit->taken, this->taken_ + 1, in.scope);
  }

 private:
  using Fifos<Block>::block_;
  using Fifos<Block>::job_;
  using Fifos<Block>::station_;

  TUTTI_DEVICE bool allows_direct(const Pass& pass, const Link& link) const {
    return !pass.padded() && (link.scope == Scope::gpu || launch_.is_direct_between_gpus);
  }

  TUTTI_DEVICE bool needs_greeting(const Link& link) const {
    return link.is_direct && link.scope == Scope::system && launch_.is_direct_between_gpus;
  }

  TUTTI_DEVICE Word greeting() const {
    return stamp(station_.tallies[station_.sibling].launches, job_.signature());
  }

  TUTTI_DEVICE Range far_range(const Pass& pass, Address dst) const {
    const Call call = launch_.call_of(station_.out.peer);
    return Pass(job_.dimensions, job_.boxes, station_.receiver, call, nullptr, pass.offset())[dst];
  }

  const Launch& launch_;
};

}  // namespace tutti::cuda
