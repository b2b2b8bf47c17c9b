#include <tutti/runtime/cpu/interpreter.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace tutti::cpu {
namespace {

/// A smaller message is copied, since the wait to get it back would cost more; unless its sender
/// waits for an answer anyway.
constexpr std::int64_t least_loan_bytes = 2 << 10;

/// A larger output does not stay in the caches anyway.
constexpr std::int64_t least_streamed_bytes = 16 << 20;

std::byte* shifted(std::byte* address, std::uintptr_t distance) {
  return std::bit_cast<std::byte*>(reinterpret_cast<std::uintptr_t>(address) + distance);
}

void prefetch_to_write([[maybe_unused]] const std::byte* address) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*address));  // the builtin only reads, unless -march promises this
#endif
}

Range contents_of(Envelope& envelope, const Pass& pass, const Command& command) {
  return {.base = envelope.contents(command.count * pass.bytes(command)),
          .stride = pass.bytes(command)};
}

bool fits_envelope(const Pass& pass, const Command& command) {
  return command.count * pass.bytes(command) <= Envelope::room;
}

}  // namespace

Interpreter::Interpreter(Shared& shared, int rank)
    : shared_(shared), script_(shared.script), entry_(script_.ranks[rank]), rank_(rank) {
  for (int block = entry_.first_block; block < entry_.end_block; ++block)
    cursors_.push_back({.block = script_.blocks[block]});
  for (const Cursor& cursor : cursors_)
    for (int command = cursor.block.first; command < cursor.block.end; ++command) {
      largest_count_ = std::max(largest_count_, script_.commands[command].count);
      only_sends_ &= !receives(script_.commands[command].type);
    }
  // Far more than it needs, so that no two ranks write to one cache line.
  unfinished_.reserve(cursors_.size() + 16);
}

void Interpreter::run(const Call& call) {
  signature_ = call.history + static_cast<int>(call.type);
  mover_ = Mover(call.type, call.op, shared_.instruction_set);
  streams_ = call.op != Op::avg && !entry_.always_staged &&
             script_.passed_elements(rank_, call.part_count).output * size_of(call.type) >=
                 least_streamed_bytes;

  // It hears from nobody, so it learns of a fault by staying at most one call ahead.
  if (only_sends_)
    for (Cursor& cursor : cursors_) cursor.last_loan = cursor.sent;

  for (Pass pass(script_.dimensions, script_.box_tables(), entry_, call, shared_.workspace);
       pass.exists(); pass.advance()) {
    if (pass.staged()) pass.stage_input(mover_, 0, 1);
    run_steps(pass);
    if (pass.needs_finish()) pass.finish(mover_, script_.contributions.data(), 0, 1);
    shared_.group.throw_if_failed();
  }
}

void Interpreter::run_steps(const Pass& pass) {
  fits_envelopes_ = largest_count_ * pass.bytes() <= Envelope::room;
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

[[gnu::always_inline]] inline Interpreter::Obstacle Interpreter::find_obstacle(Cursor& cursor) {
  const auto receiver_of = [&](const Cursor& sender) {
    return script_.connections[sender.block.outgoing].to;
  };
  // A block's pass ends only when it has all its loans back.
  if (cursor.next == cursor.block.end)
    return is_taken(cursor, cursor.last_loan)
               ? Obstacle{}
               : Obstacle{Wait::loan, receiver_of(cursor), cursor.last_send};

  const Command& command = script_.commands[cursor.next];
  if (command.after != none && cursor_of(command.after_block).next <= command.after)
    return {Wait::dependency, none, cursor.next};
  if (receives(command.type)) {
    const std::uint64_t message = cursor.received + 1;
    if (shared_.fifos[cursor.block.incoming].envelope(message).number.load() != message)
      return {Wait::message, script_.connections[cursor.block.incoming].from, cursor.next};
  }
  // What needs no slot waits only for an envelope, of which there are more.
  const std::uint64_t depth =
      fits_envelopes_ ? Fifo::most_envelopes : script_.dimensions.fifo_depth;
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

/// The same as `move`, for one chunk that fits an envelope. A small call is mostly this.
inline void Interpreter::move_small(const Cursor& cursor, const Command& command,
                                    const Pass& pass) const {
  const StepType type = command.type;
  const std::int64_t bytes = pass.bytes();
  const auto contents = [&](int connection, std::uint64_t message) {
    return shared_.fifos[connection].envelope(message).contents(bytes);
  };
  const auto outgoing = [&] { return contents(cursor.block.outgoing, cursor.sent + 1); };
  const std::byte* in =
      receives(type) ? contents(cursor.block.incoming, cursor.received + 1) : pass[command.src][0];
  std::byte* result = writes_dst(type) ? pass[command.dst][0] : outgoing();
  if (reduces(type))
    mover_.combine(result, in, receives(type) ? pass[command.src][0] : result, bytes);
  else
    std::memmove(result, in, bytes);  // a copy may be onto itself
  if (sends(type) && writes_dst(type)) std::memcpy(outgoing(), result, bytes);
}

void Interpreter::move(Cursor& cursor, const Command& command, const Pass& pass) {
  const StepType type = command.type;
  // References, since copying a Range that was just made stalls the processor.
  static constexpr Range absent;
  const Range src = reads_src(type) ? pass[command.src] : Range{};
  const Range dst = writes_dst(type) ? pass[command.dst] : Range{};
  const Range& own = writes_dst(type) ? dst : src;
  const Parcel received = receives(type) ? open_message(cursor, pass) : Parcel{};
  Parcel parcel = sends(type) ? address_message(cursor, pass, own, received) : Parcel{};
  const Range& sent = parcel.range;
  const Range& in = receives(type) ? received.range : src;
  const Range& operand = receives(type) ? src : dst;
  const Range& result = writes_dst(type) ? dst : sent;
  const bool streams =
      streams_ && !sends(type) && !command.signals && command.dst.buffer != BufferKind::scratch;
  const Range& also_to = sent == result ? absent : sent;
  if (reduces(type) || result != in || also_to != absent)
    pass.for_each_transfer(in, reduces(type) ? operand : absent, result, also_to, command.count,
                           pass.bytes(command),
                           [&](const Transfer& transfer) { mover_.move(transfer, streams); });

  if (!sends(type) || fits_envelope(pass, command)) return;
  parcel.range.base = shifted(sent.base, -shared_.group.origin());
  std::memcpy(shared_.fifos[cursor.block.outgoing].envelope(cursor.sent + 1).front.data(), &parcel,
              sizeof parcel);
}

void Interpreter::execute(Cursor& cursor, const Pass& pass) {
  const Command& command = script_.commands[cursor.next];
  const StepType type = command.type;
  if (type == StepType::nop) return;
  if (receives(type) &&
      shared_.fifos[cursor.block.incoming].envelope(cursor.received + 1).signature != signature_)
    throw shared_.group.blame_calls(rank_, script_.connections[cursor.block.incoming].from);

  if (fits_envelopes_ && command.count == 1 && script_.boxes.empty())
    move_small(cursor, command, pass);
  else
    move(cursor, command, pass);

  // These stores publish all of the above.
  if (sends(type)) {
    Fifo& fifo = shared_.fifos[cursor.block.outgoing];
    Envelope& envelope = fifo.envelope(++cursor.sent);
    cursor.last_send = cursor.next;
    envelope.signature = signature_;
    envelope.number.store(cursor.sent, std::memory_order_release);
    shared_.group.ring(script_.connections[cursor.block.outgoing].to);
    // The next message is likely as large, and need not wait to win those lines from the receiver.
    if (fits_envelopes_ && pass.bytes() > Envelope::front_room)
      for (std::int64_t at = 0; at < pass.bytes(); at += 64)
        prefetch_to_write(&fifo.envelope(cursor.sent + 1).back[at]);
  }
  if (receives(type)) {
    shared_.fifos[cursor.block.incoming].taken.store(++cursor.received, std::memory_order_release);
    shared_.group.ring(script_.connections[cursor.block.incoming].from);
  }
}

Parcel Interpreter::open_message(const Cursor& cursor, const Pass& pass) const {
  const Command& command = script_.commands[cursor.next];
  Envelope& envelope = shared_.fifos[cursor.block.incoming].envelope(cursor.received + 1);
  if (fits_envelope(pass, command)) return {contents_of(envelope, pass, command)};
  Parcel parcel;
  std::memcpy(&parcel, envelope.front.data(), sizeof parcel);
  parcel.range.base = shifted(parcel.range.base, shared_.group.origin());
  return parcel;
}

/// Where the next message's data goes: into the envelope, back to a lender, nowhere but `own`, or
/// into a slot.
Parcel Interpreter::address_message(Cursor& cursor, const Pass& pass, const Range& own,
                                    const Parcel& received) const {
  const Command& command = script_.commands[cursor.next];
  const std::uint64_t message = cursor.sent + 1;
  if (fits_envelope(pass, command))
    return {contents_of(shared_.fifos[cursor.block.outgoing].envelope(message), pass, command)};
  if (received.is_loan && shared_.loans.answers[cursor.next]) return {received.range};
  const bool pays = shared_.loans.is_answered[cursor.next] ||
                    command.count * pass.bytes(command) >= least_loan_bytes;
  if (shared_.loans.lends[cursor.next] && pays && shared_.group.shares(own.base)) {
    cursor.last_loan = message;

    return {own, /*is_loan=*/true};
  }
  const ConnectionEntry& connection = script_.connections[cursor.block.outgoing];
  return {pass.workspace(connection.slots_at +
                         static_cast<int>(message % script_.dimensions.fifo_depth) *
                             connection.slot_bytes)};
}

std::optional<Diagnostic> Interpreter::explain(const std::function<bool(int)>& blames) {
  for (Cursor* cursor : unfinished_)
    if (const auto [wait, peer, command] = find_obstacle(*cursor); peer != none && blames(peer))
      return script_.describe_wait(command, wait, peer);
  return std::nullopt;
}

}  // namespace tutti::cpu
