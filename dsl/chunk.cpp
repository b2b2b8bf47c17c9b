#include <tutti/dsl/chunk.h>
#include <tutti/dsl/recorder.h>

#include <fmt/core.h>

#include <utility>

namespace tutti {

Buffer::Buffer(std::shared_ptr<Recorder> recorder, int id)
    : recorder_(std::move(recorder)), id_(id) {}

Chunk Buffer::chunk(int rank, int index, Extent extent, SourceLocation where) const {
  recorder_->require_initialized({rank, id_, index}, extent.count, where);
  return {*this, rank, index, extent.count, where};
}

int Buffer::size(int rank, SourceLocation where) const { return recorder_->size(rank, id_, where); }

std::string Buffer::name() const { return recorder_->graph().buffers[id_].name; }

Chunk::Chunk(Buffer buffer, int rank, int index, int count, SourceLocation where)
    : buffer_(std::move(buffer)),
      rank_(rank),
      index_(index),
      count_(count),
      timestamp_(buffer_.recorder_->now()),
      taken_at_(where) {}

Chunk Chunk::send(const SendTo& destination, SourceLocation where) const {
  return record_operation(destination, /*reduces=*/false, where);
}

Chunk Chunk::reduce(const ReduceInto& destination, SourceLocation where) const {
  return record_operation({.to = destination.into,
                           .buffer = destination.buffer,
                           .index = destination.index.value_or(index_),
                           .channel = destination.channel,
                           .send_block = destination.send_block,
                           .recv_block = destination.recv_block},
                          /*reduces=*/true, where);
}

std::vector<Chunk> Chunk::split(int pieces, SourceLocation where) const {
  require_not_stale(where);
  if (pieces < 1 || count_ % pieces != 0)
    throw ProgramError(Diagnostic{
        .place = to_file_location(where),
        .message =
            fmt::format("a count of {} does not split into {} equal pieces", count_, pieces)});
  const int piece_count = count_ / pieces;
  std::vector<Chunk> result;
  result.reserve(pieces);
  for (int piece = 0; piece < pieces; ++piece)
    result.push_back({buffer_, rank_, index_ + piece * piece_count, piece_count, where});
  return result;
}

Chunk Chunk::join(const Chunk& neighbor, SourceLocation where) const {
  const Recorder& recorder = *buffer_.recorder_;
  require(neighbor.buffer_.recorder_ == buffer_.recorder_,
          "the chunk to join belongs to another program", where);
  require_not_stale(where);
  neighbor.require_not_stale(where);

  const Location own_start{rank_, buffer_.id_, index_};
  const Location neighbor_start{neighbor.rank_, neighbor.buffer_.id_, neighbor.index_};
  const bool follows = neighbor_start == own_start + count_;
  if (!follows && own_start != neighbor_start + neighbor.count_)
    throw ProgramError(Diagnostic{
        .place = to_file_location(where),
        .message =
            fmt::format("{} and {} are not adjacent", recorder.graph().describe(own_start, count_),
                        recorder.graph().describe(neighbor_start, neighbor.count_)),
        .help = "copy them side by side into scratch first"});
  return {buffer_, rank_, follows ? index_ : neighbor.index_, count_ + neighbor.count_, where};
}

Chunk Chunk::record_operation(const SendTo& destination, bool reduces, SourceLocation where) const {
  const Buffer& buffer = destination.buffer ? *destination.buffer : buffer_;
  require(buffer.recorder_ == buffer_.recorder_, "the buffer belongs to another program", where);
  require_not_stale(where);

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

void Chunk::require_not_stale(SourceLocation where) const {
  buffer_.recorder_->require_not_stale({rank_, buffer_.id_, index_}, count_, timestamp_, taken_at_,
                                       where);
}

}  // namespace tutti
