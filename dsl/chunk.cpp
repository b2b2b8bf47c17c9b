#include <tutti/dsl/chunk.h>
#include <tutti/dsl/recorder.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

Buffer::Buffer(std::shared_ptr<Recorder> recorder, int id)
    : recorder_(std::move(recorder)), id_(id) {}

Chunk Buffer::chunk(int rank, int index, Extent extent, SourceLocation where) const {
  recorder_->require_defined({rank, id_, index}, extent.count, where);
  return {*this, rank, index, extent.count, where};
}

int Buffer::size(int rank, SourceLocation where) const { return recorder_->size(rank, id_, where); }

Chunk::Chunk(Buffer buffer, int rank, int index, int count, SourceLocation where)
    : buffer_(std::move(buffer)),
      rank_(rank),
      index_(index),
      count_(count),
      moment_(buffer_.recorder_->now()),
      taken_(where) {}

Chunk Chunk::send(const SendTo& destination, SourceLocation where) const {
  return push(destination, /*reduces=*/false, where);
}

Chunk Chunk::reduce(const ReduceInto& destination, SourceLocation where) const {
  return push({.to = destination.into,
               .buffer = destination.buffer,
               .index = destination.index.value_or(index_),
               .channel = destination.channel,
               .send_block = destination.send_block,
               .recv_block = destination.recv_block},
              /*reduces=*/true, where);
}

std::vector<Chunk> Chunk::split(int pieces, SourceLocation where) const {
  require_fresh(where);
  if (pieces < 1 || count_ % pieces != 0)
    throw ProgramError(Diagnostic{
        .place = to_file_location(where),
        .message =
            fmt::format("a count of {} does not split into {} equal pieces", count_, pieces)});
  const int each = count_ / pieces;
  std::vector<Chunk> result;
  result.reserve(pieces);
  for (int piece = 0; piece < pieces; ++piece)
    result.push_back({buffer_, rank_, index_ + piece * each, each, where});
  return result;
}

Chunk Chunk::join(const Chunk& neighbour, SourceLocation where) const {
  const Recorder& recorder = *buffer_.recorder_;
  require(neighbour.buffer_.recorder_ == buffer_.recorder_,
          "the neighbour belongs to another program", where);
  require_fresh(where);
  neighbour.require_fresh(where);

  const Location mine{rank_, buffer_.id_, index_};
  const Location theirs{neighbour.rank_, neighbour.buffer_.id_, neighbour.index_};
  const bool follows = theirs == mine + count_;
  if (!follows && mine != theirs + neighbour.count_)
    throw ProgramError(Diagnostic{
        .place = to_file_location(where),
        .message =
            fmt::format("{} and {} are not neighbours", recorder.graph().describe(mine, count_),
                        recorder.graph().describe(theirs, neighbour.count_)),
        .help = "copy them side by side into scratch first"});
  return {buffer_, rank_, follows ? index_ : neighbour.index_, count_ + neighbour.count_, where};
}

Chunk Chunk::push(const SendTo& destination, bool reduces, SourceLocation where) const {
  const Buffer& buffer = destination.buffer ? *destination.buffer : buffer_;
  require(buffer.recorder_ == buffer_.recorder_, "the buffer belongs to another program", where);
  require_fresh(where);

  int index = index_;
  if (const int* given = std::get_if<int>(&destination.index)) {
    index = *given;
  } else if (std::holds_alternative<Append>(destination.index)) {
    require(buffer.id_ >= first_scratch_buffer, "only scratch can be appended to", where);
    index = buffer.size(destination.to, where);
  }
  buffer_.recorder_->record({.from = {rank_, buffer_.id_, index_},
                             .to = {destination.to, buffer.id_, index},
                             .count = count_,
                             .reduces = reduces,
                             .channel = destination.channel,
                             .send_block = destination.send_block,
                             .recv_block = destination.recv_block,
                             .where = where});
  return {buffer, destination.to, index, count_, where};
}

void Chunk::require_fresh(SourceLocation where) const {
  buffer_.recorder_->require_fresh({rank_, buffer_.id_, index_}, count_, moment_, taken_, where);
}

}  // namespace tutti
