#include <tutti/runtime/cpu/interpreter.h>

#include <algorithm>
#include <cstring>

namespace tutti::cpu {
namespace {

/// A smaller message is copied, since the wait to get it back would cost more.
constexpr std::int64_t least_loan_bytes = 1 << 10;

/// A larger output does not stay in the caches anyway.
constexpr std::int64_t least_streamed_bytes = 16 << 20;

bool fits_envelope(const Pass& pass, const Command& command) {
  return command.count * pass.bytes(command) <= Envelope::room;
}

}  // namespace

Interpreter::Interpreter(Shared& shared, int rank)
    : shared_(shared), script_(shared.script), entry_(script_.ranks[rank]), rank_(rank) {
  for (int block = entry_.first_block; block < entry_.end_block; ++block)
    cursors_.push_back({.block = script_.blocks[block]});
  // Far more than it needs, so that no two ranks write to one cache line.
  unfinished_.reserve(cursors_.size() + 16);
}

void Interpreter::run(const Call& call) {
  signature_ = signature(call);
  mover_ = Mover(call.type, call.op, shared_.instruction_set);
  streams_ = call.op != Op::avg && !entry_.always_staged &&
             script_.passed_elements(rank_, call.part_count).output * size_of(call.type) >=
                 least_streamed_bytes;

  for (Pass pass(script_.dimensions, script_.box_tables(), entry_, call, shared_.workspace);
       pass.exists(); pass.advance()) {
    if (pass.staged()) pass.stage_input(mover_, 0, 1);
    run_steps(pass);
    if (pass.needs_finish()) pass.finish(mover_, script_.contributions.data(), 0, 1);
    shared_.group.throw_if_failed();
  }
}

void Interpreter::run_steps(const Pass& pass) {
  for (Cursor& cursor : cursors_) {
    cursor.next = cursor.block.first;
    cursor.sent_before_pass = cursor.sent;
    unfinished_.push_back(&cursor);
  }
  while (!unfinished_.empty())
    shared_.group.wait(
        rank_, shared_.group.timeout(), [&] { return advance(pass); },
        [&](const auto& blames) { return explain(blames); });
}

/// Whether any block has moved.
bool Interpreter::advance(const Pass& pass) {
  bool moved = false;
  const auto finishes = [&](Cursor* cursor) {
    while (find_obstacle(*cursor).wait == Wait::nothing) {
      moved = true;
      if (cursor->next == cursor->block.end) return true;
      execute(*cursor, pass);
      ++cursor->next;
    }
    return false;
  };
  std::erase_if(unfinished_, finishes);
  return moved;
}

Interpreter::Obstacle Interpreter::find_obstacle(Cursor& cursor) {
  const auto receiver_of = [&](const Cursor& sender) {
    return script_.connections[sender.block.outgoing].to;
  };
  // A block's pass ends only when it has all its loans back.
  if (cursor.next == cursor.block.end)
    return is_taken(cursor, cursor.last_loan)
               ? Obstacle{}
               : Obstacle{Wait::loan, receiver_of(cursor), cursor.last_lender};

  const Command& command = script_.commands[cursor.next];
  if (command.after != none && cursor_of(command.after_block).next <= command.after)
    return {Wait::dependency, none, cursor.next};
  if (receives(command.type)) {
    const std::uint64_t message = cursor.received + 1;
    if (shared_.fifos[cursor.block.incoming].envelope(message).number.load() != message)
      return {Wait::message, script_.connections[cursor.block.incoming].from, cursor.next};
  }
  const std::uint64_t depth = script_.dimensions.fifo_depth;
  if (sends(command.type) && cursor.sent >= depth && !is_taken(cursor, cursor.sent + 1 - depth))
    return {Wait::slot, receiver_of(cursor), cursor.next};
  for (const int send : shared_.loans.recalls[cursor.next]) {
    Cursor& lender = cursor_of(shared_.loans.blocks[send]);
    if (!is_taken(lender, std::min(lender.last_loan,
                                   lender.sent_before_pass + shared_.loans.ordinals[send])))
      return {Wait::loan, receiver_of(lender), cursor.next};
  }
  return {};
}

bool Interpreter::is_taken(Cursor& sender, std::uint64_t message) const {
  if (sender.known_taken < message)
    sender.known_taken = shared_.fifos[sender.block.outgoing].taken.load();
  return sender.known_taken >= message;
}

void Interpreter::execute(Cursor& cursor, const Pass& pass) {
  const Command& command = script_.commands[cursor.next];
  const StepType type = command.type;
  if (type == StepType::nop) return;

  // References, since copying a Range that was just made stalls the processor.
  static constexpr Range absent;
  const Range src = reads_src(type) ? pass[command.src] : Range{};
  const Range dst = writes_dst(type) ? pass[command.dst] : Range{};
  const Range& own = writes_dst(type) ? dst : src;
  const Range received = receives(type) ? open_message(cursor, pass) : Range{};
  const Range sent = sends(type) ? address_message(cursor, pass, own) : Range{};
  const Range& in = receives(type) ? received : src;
  const Range& operand = receives(type) ? src : dst;
  const Range& result = writes_dst(type) ? dst : sent;
  const bool streams =
      streams_ && !sends(type) && !command.signals && command.dst.buffer != BufferKind::scratch;
  if (reduces(type) || result != in)
    pass.for_each_transfer(in, reduces(type) ? operand : absent, result,
                           sent == result ? absent : sent, command.count, pass.bytes(command),
                           [&](const Transfer& transfer) { mover_.move(transfer, streams); });

  // These stores publish all of the above.
  if (sends(type)) {
    ++cursor.sent;
    shared_.fifos[cursor.block.outgoing].envelope(cursor.sent).number.store(cursor.sent);
    shared_.group.ring(script_.connections[cursor.block.outgoing].to);
  }
  if (receives(type)) {
    shared_.fifos[cursor.block.incoming].taken.store(++cursor.received);
    shared_.group.ring(script_.connections[cursor.block.incoming].from);
  }
}

Range Interpreter::open_message(const Cursor& cursor, const Pass& pass) const {
  const Command& command = script_.commands[cursor.next];
  Envelope& envelope = shared_.fifos[cursor.block.incoming].envelope(cursor.received + 1);
  if (envelope.signature != signature_)
    throw disagreement(rank_, signature_, script_.connections[cursor.block.incoming].from,
                       envelope.signature);
  Range range{.base = envelope.contents.data(), .stride = pass.bytes(command)};
  if (!fits_envelope(pass, command)) std::memcpy(&range, envelope.contents.data(), sizeof range);
  return range;
}

/// Where the next message's data goes: into the envelope, into a slot, or nowhere but `own`.
Range Interpreter::address_message(Cursor& cursor, const Pass& pass, const Range& own) const {
  const Command& command = script_.commands[cursor.next];
  const std::uint64_t message = cursor.sent + 1;
  Envelope& envelope = shared_.fifos[cursor.block.outgoing].envelope(message);
  envelope.signature = signature_;
  if (fits_envelope(pass, command))
    return {.base = envelope.contents.data(), .stride = pass.bytes(command)};

  const ConnectionEntry& connection = script_.connections[cursor.block.outgoing];
  Range range = pass.workspace(connection.slots_at +
                               static_cast<int>(message % script_.dimensions.fifo_depth) *
                                   connection.slot_bytes);
  if (shared_.loans.lends[cursor.next] && command.count * pass.bytes(command) >= least_loan_bytes) {
    range = own;
    cursor.last_loan = message;
    cursor.last_lender = cursor.next;
  }
  std::memcpy(envelope.contents.data(), &range, sizeof range);
  return range;
}

std::optional<Diagnostic> Interpreter::explain(const std::function<bool(int)>& blames) {
  for (Cursor* cursor : unfinished_)
    if (const auto [wait, peer, command] = find_obstacle(*cursor); peer != none && blames(peer))
      return script_.describe_wait(command, wait, peer);
  return std::nullopt;
}

}  // namespace tutti::cpu
