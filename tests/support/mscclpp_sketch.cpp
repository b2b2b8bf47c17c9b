#include <tutti/dsl/support/index.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tests/support/mscclpp_sketch.h>
#include <tutti/tests/support/testing.h>

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <utility>

namespace tutti::test {
namespace {

using mscclpp::ChannelType;
using mscclpp::OpType;

std::vector<std::string> sketch_parts(const std::string& text, char separator) {
  std::istringstream stream(text);
  std::vector<std::string> parts;
  for (std::string part; std::getline(stream, part, separator);)
    if (!trim(part).empty()) parts.push_back(part);
  return parts;
}

std::vector<int> sketch_numbers(const std::string& text) {
  std::vector<int> numbers;
  for (const std::string& part : sketch_parts(text, ',')) numbers.push_back(std::stoi(part));
  return numbers;
}

/// Returns the text after the first `mark`, or `absent` if there is none.
std::string sketch_suffix(const std::string& word, char mark, const char* absent = "") {
  const std::size_t position = word.find(mark);
  return position == std::string::npos ? absent : word.substr(position + 1);
}

/// Returns the position of the first item that equals `item` in `key`. Appends `item` if none does.
template <class T, class Key = std::identity>
int find_or_append(std::vector<T>& items, const T& item, Key key = {}) {
  const int position = static_cast<int>(std::ranges::find(items, key(item), key) - items.begin());
  if (position == length(items)) items.push_back(item);
  return position;
}

/// Returns the index of channel `ordinal` among those to `peer`, adding channels if necessary.
int channel_to(std::vector<int>& peers, int peer, int ordinal) {
  for (int index = 0;; ++index) {
    if (index == length(peers)) peers.push_back(peer);
    if (peers[index] == peer && ordinal-- == 0) return index;
  }
}

BufferKind sketch_buffer(const std::string& word) {
  return static_cast<BufferKind>(
      parse_choice("buffer", mscclpp::buffer_type_names, word.substr(0, 1)));
}

class PlanSketcher {
 public:
  mscclpp::Plan read(std::string_view text) {
    std::istringstream lines{std::string(trim(text))};
    std::vector<int> selected;
    for (std::string line; std::getline(lines, line);) {
      const std::vector<std::string> words = sketch_parts(line, ' ');
      if (++line_ == 1) {
        read_header(words);
      } else if (!words.empty() && words[0] == "rank") {
        selected = read_ranks(words);
      } else {
        for (const int rank : selected) read_statements(rank, line);
      }
    }
    return plan_;
  }

 private:
  mscclpp::Rank& rank() { return plan_.ranks.at(rank_); }
  mscclpp::Block& block() { return rank().blocks.at(rank().blocks.size() - 1); }

  std::vector<int> all_ranks() const {
    std::vector<int> ranks(plan_.ranks.size());
    std::iota(ranks.begin(), ranks.end(), 0);
    return ranks;
  }

  static void set_attribute(mscclpp::Rank& target, const std::string& word) {
    const std::string value = sketch_suffix(word, '=');
    if (word.starts_with("sem="))
      target.semaphores = sketch_numbers(value);
    else if (word.find('=') == 1)
      target.chunks[static_cast<int>(sketch_buffer(word))] = std::stoi(value);
    else
      throw UsageError(fmt::format("the sketch has an unknown attribute '{}'", word));
  }

  void read_header(const std::vector<std::string>& words) {
    plan_ = {.name = "x", .collective = words.at(0), .file = "x.json"};
    mscclpp::Rank each{.chunks = {1, 1, 0}};
    int ranks = 0;
    for (int position = 1; position < length(words); ++position) {
      const std::string& word = words[position];
      const std::string value = sketch_suffix(word, '=');
      // clang-format off
      if (word == "inplace") plan_.in_place = true;
      else if (word == "ll") plan_.protocol = Protocol::ll;
      else if (word == "double") plan_.double_scratch = true;
      else if (word == "reuse") plan_.reuse_resources = true;
      else if (word.starts_with("ranks=")) ranks = std::stoi(value);
      else if (word.starts_with("alignment=")) plan_.alignment = std::stoi(value);
      else if (word.starts_with("threads=")) plan_.threads = std::stoi(value);
      else if (word.starts_with("min=")) plan_.min_message_size = std::stoll(value);
      else if (word.starts_with("max=")) plan_.max_message_size = std::stoll(value);
      else set_attribute(each, word);
      // clang-format on
    }
    plan_.ranks.assign(ranks, each);
  }

  std::vector<int> read_ranks(const std::vector<std::string>& words) {
    std::vector<int> selected;
    for (int position = 1; position < length(words); ++position) {
      const std::string& word = words[position];
      if (word == "all")
        selected = all_ranks();
      else if (word.find('=') == std::string::npos)
        selected.push_back(std::stoi(word));
      else
        for (const int id : selected) set_attribute(plan_.ranks.at(id), word);
    }
    for (const int id : selected)
      if (plan_.ranks.at(id).line == 0) plan_.ranks[id].line = line_;
    return selected;
  }

  void read_statements(int id, std::string line) {
    rank_ = id;
    const int ranks = length(plan_.ranks);
    for (int step = 0; step < ranks; ++step)
      line = replaced(line, fmt::format("{{{}}}", step), std::to_string((id + step) % ranks));
    for (const std::string& statement : sketch_parts(line, ';')) {
      std::vector<std::string> words = sketch_parts(statement, ' ');
      if (words[0] == "tb")
        rank().blocks.push_back({.line = line_});
      else if (words[0] == "end")
        end_pipeline();
      else
        read_operation(std::move(words));
    }
  }

  void end_pipeline() {
    std::vector<mscclpp::Operation>& ops = block().ops;
    int start = length(ops) - 1;
    while (ops.at(start).type != OpType::pipeline) --start;
    ops[start].pipeline_ops = length(ops) - 1 - start;
  }

  void read_operation(std::vector<std::string> words) {
    mscclpp::Operation op{.line = line_};
    if (words[0] == "port") {
      op.channel_type = ChannelType::port;
      words.erase(words.begin());
    }
    op.type = static_cast<OpType>(parse_choice("operation", mscclpp::op_type_names, words.at(0)));
    words.erase(words.begin());
    if (op.type == OpType::barrier) {
      op.barrier_id = std::stoi(words.at(0));
      op.barrier_blocks = std::stoi(words.at(1));
    } else if (op.type == OpType::pipeline) {
      op.unit_size = std::stoi(words.at(0));
      op.pipeline_chunks = std::stoi(words.at(1));
    } else {
      read_operands(op, words);
    }
    block().ops.push_back(op);
  }

  void read_operands(mscclpp::Operation& op, const std::vector<std::string>& words) {
    bool after_arrow = false;
    for (const std::string& word : words) {
      if (word == "->") {
        after_arrow = true;
      } else if (word.starts_with("tbg=")) {
        op.group = {std::stoi(sketch_suffix(word, '=')), std::stoi(sketch_suffix(word, '/'))};
      } else if (after_arrow || moves_data(op.type)) {
        (after_arrow ? op.destinations : op.sources).push_back(read_range(op, word));
      } else if (op.type == OpType::sem_acquire || op.type == OpType::sem_release) {
        op.semaphore_ids.push_back(std::stoi(word));
        if (std::stoi(word) >= length(rank().semaphores))
          rank().semaphores.resize(std::stoi(word) + 1);
      } else {
        add_channel(op, word);
      }
    }
  }

  /// Adds the channel "peer" or "peer.ordinal" to the operation.
  void add_channel(mscclpp::Operation& op, const std::string& word) {
    if (op.channel_type == ChannelType::none) op.channel_type = ChannelType::memory;
    const int peer = std::stoi(word);
    const int ordinal = std::stoi(sketch_suffix(word, '.', "0"));
    const int index = channel_to(rank().peers[op.channel_type], peer, ordinal);
    if (peer < length(plan_.ranks))
      channel_to(plan_.ranks[peer].peers[op.channel_type], rank_, ordinal);
    op.channel_ids.push_back(find_or_append(block().channel_ids[op.channel_type], index));
  }

  mscclpp::Range read_range(mscclpp::Operation& op, const std::string& word) {
    mscclpp::Range range{.index = std::stoi(word.substr(1)),
                         .size = std::stoi(sketch_suffix(word, ':', "1"))};
    const std::string owner = sketch_suffix(word, '@');
    if (owner.empty()) {
      range.buffer = sketch_buffer(word);
    } else if (owner[0] == '*') {
      op.channel_type = ChannelType::nvswitch;
      range.kind = mscclpp::Range::Kind::nvswitch;
      range.id = switch_channel(sketch_buffer(word),
                                owner == "*" ? all_ranks() : sketch_numbers(owner.substr(1)));
    } else {
      if (op.channel_type != ChannelType::port)
        op.channel_type = ChannelType::memory;
      else if (op.type != OpType::flush)
        add_channel(op, owner);
      range.kind = mscclpp::Range::Kind::remote;
      range.id = remote_buffer(sketch_buffer(word), std::stoi(owner), op.channel_type);
    }
    return range;
  }

  /// Adds the channel to every rank of `group`, and returns its index in the block.
  int switch_channel(BufferKind buffer, const std::vector<int>& group) {
    const auto add_to = [&](mscclpp::Rank& member) {
      return find_or_append(member.switch_channels, {buffer, group}, [](const auto& channel) {
        return std::pair(channel.buffer, channel.ranks);
      });
    };
    for (const int member : group)
      if (member < length(plan_.ranks)) add_to(plan_.ranks[member]);
    return find_or_append(block().channel_ids[ChannelType::nvswitch], add_to(rank()));
  }

  /// Returns the buffer's index in the block.
  int remote_buffer(BufferKind buffer, int peer, ChannelType type) {
    const int index = find_or_append(rank().remote_buffers, {peer, buffer}, [](const auto& remote) {
      return std::pair(remote.rank, remote.buffer);
    });
    find_or_append(rank().remote_buffers[index].access_types, type);
    return find_or_append(block().remote_buffer_ids[type], index);
  }

  mscclpp::Plan plan_;
  int line_ = 0;
  int rank_ = 0;
};

}  // namespace

mscclpp::Plan sketch_plan(std::string_view text) { return PlanSketcher().read(text); }

}  // namespace tutti::test
