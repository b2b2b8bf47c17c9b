#include <tutti/dsl/support/index.h>
#include <tutti/runtime/transfer/allgather_distinct.h>

#include <algorithm>
#include <map>
#include <string_view>

namespace tutti {

// The ranks first compare hashes. Those with the same string then send it together, a block each.
std::vector<SharedBytes> allgather_distinct(Bootstrap& bootstrap, std::span<const std::byte> own) {
  using SizeAndHash = std::array<std::size_t, 2>;
  const std::string_view text(reinterpret_cast<const char*>(own.data()), own.size());
  std::vector<SharedBytes> strings;
  std::map<SizeAndHash, int> indices;
  std::size_t own_position = 0;
  std::size_t own_copies = 0;
  const SizeAndHash own_key{own.size(), std::hash<std::string_view>()(text)};
  for (int rank = 0; const SizeAndHash& key : bootstrap.allgather(own_key)) {
    const auto [entry, is_new] = indices.try_emplace(key, length(strings));
    if (is_new) strings.push_back({{}, ByteString(key[0])});
    if (rank == bootstrap.rank()) own_position = own_copies;
    if (key == own_key) ++own_copies;
    strings[entry->second].ranks.push_back(rank++);
  }

  std::size_t bytes_per_rank = 0;
  for (const auto& [ranks, bytes] : strings)
    bytes_per_rank = std::max(bytes_per_rank, (bytes.size() + ranks.size() - 1) / ranks.size());
  const std::size_t block = std::min<std::size_t>(bytes_per_rank, 16 << 10);
  const auto block_of = [&](auto string, std::size_t number) {
    string = string.subspan(std::min(string.size(), number * block));
    return string.first(std::min(string.size(), block));
  };
  ByteString sent(block);
  ByteString received(block * bootstrap.ranks());
  for (std::size_t round = 0; round * block < bytes_per_rank; ++round) {
    std::ranges::copy(block_of(own, round * own_copies + own_position), sent.begin());
    bootstrap.allgather_bytes(sent, received);
    for (auto& [ranks, bytes] : strings)
      for (std::size_t position = 0; position < ranks.size(); ++position) {
        const std::span part = block_of(std::span(bytes), round * ranks.size() + position);
        std::copy_n(&received[ranks[position] * block], part.size(), part.begin());
      }
  }
  return strings;
}

}  // namespace tutti
