#include <tutti/dsl/support/scanner.h>
#include <tutti/dsl/support/text.h>
#include <tutti/dsl/tensor/placement.h>

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <utility>

namespace tutti {
namespace {

/// Consumes a name and drops its Python module prefix, so that "dist.Shard" gives "Shard".
std::string_view take_unqualified_name(Scanner& scanner) {
  const std::string_view word = scanner.take_word();
  return word.substr(word.rfind('.') + 1);
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> names) {
  return find_name(names, word).has_value();
}

Partial read_partial(Scanner& scanner) {
  if (!scanner.take("(") || scanner.take(")")) return {};
  if (scanner.take("reduce_op")) scanner.expect("=");
  const bool quoted = scanner.take("'") || scanner.take("\"");
  const std::string_view word = take_unqualified_name(scanner);
  const std::optional<int> op =
      find_name(op_names, equals_ignore_case(word, "product") ? "prod" : word);
  if (!op) scanner.fail(fmt::format("unknown operation '{}'", word), suggest(op_names, word));
  if (quoted && !scanner.take("'")) scanner.expect("\"");
  scanner.expect(")");
  return {static_cast<Op>(*op)};
}

Shard read_shard(Scanner& scanner, bool strided) {
  std::optional<std::int64_t> dim;
  std::optional<std::int64_t> factor;
  scanner.expect("(");
  do {
    const bool names_factor = strided && (scanner.take("split_factor") || scanner.take("sf"));
    const bool names_dim = !names_factor && scanner.take("dim");
    if (names_factor || names_dim) scanner.expect("=");
    if (names_factor || (dim && !names_dim))
      factor = scanner.expect_integer("a split factor");
    else
      dim = scanner.expect_integer("a dimension");
  } while (strided && !(dim && factor) && scanner.take(","));
  if (!dim || (strided && !factor))
    scanner.fail("a strided shard needs a dimension and a split factor", "write it as SS(0,2)");
  if (!std::in_range<int>(*dim)) scanner.fail(fmt::format("dimension {} is out of range", *dim));

  Shard shard{.dim = static_cast<int>(*dim), .split_factor = factor.value_or(1)};
  for (bool more = !strided && scanner.take(":"); more; more = scanner.take(","))
    shard.sizes.push_back(scanner.expect_integer("a size"));
  scanner.expect(")");
  return shard;
}

Placement read_placement(Scanner& scanner) {
  constexpr const char* help = "a placement is R, S(d), S(d:sizes), SS(d,k) or P(op)";
  const std::string_view word = take_unqualified_name(scanner);
  if (is_one_of(word, {"R", "Replicate"})) {
    if (scanner.take("(")) scanner.expect(")");
    return Replicate{};
  }
  if (is_one_of(word, {"P", "Partial", "_Partial"})) return read_partial(scanner);
  if (is_one_of(word, {"S", "Shard"})) return read_shard(scanner, /*strided=*/false);
  if (is_one_of(word, {"SS", "_S", "_StridedShard"})) return read_shard(scanner, /*strided=*/true);
  if (word.empty()) scanner.fail_expecting("a placement", help);
  scanner.fail(fmt::format("unknown placement '{}'", word), help);
}

}  // namespace

std::vector<Placement> parse_placements(std::string_view text) {
  Scanner scanner("placements", text);
  if (scanner.take("placements")) scanner.expect("=");
  const std::string_view closing = scanner.take_open_bracket();
  const auto is_done = [&] {
    return closing.empty() ? scanner.at_end() : scanner.next_is(closing);
  };
  std::vector<Placement> placements;
  do {
    // PyTorch's short form has no commas: "RS(0)R".
    while (std::ranges::any_of(std::array{"RR", "RS", "RP", "R_"},
                               [&](const char* prefix) { return scanner.next_is(prefix); })) {
      scanner.take("R");
      placements.emplace_back(Replicate{});
    }
    placements.push_back(read_placement(scanner));
    scanner.take(",");
  } while (!is_done());
  scanner.finish(closing);
  return placements;
}

std::string to_string(const Placement& placement) {
  if (const auto* partial = std::get_if<Partial>(&placement))
    return fmt::format("P({})", name(partial->op));
  const auto* shard = std::get_if<Shard>(&placement);
  if (shard == nullptr) return "R";
  if (!shard->sizes.empty())
    return fmt::format("S({}:{})", shard->dim, fmt::join(shard->sizes, ","));
  return shard->split_factor == 1 ? fmt::format("S({})", shard->dim)
                                  : fmt::format("SS({},{})", shard->dim, shard->split_factor);
}

std::string to_string(std::span<const Placement> placements) {
  std::string text;
  for (const Placement& placement : placements)
    text += (text.empty() ? "" : ",") + to_string(placement);
  return text;
}

}  // namespace tutti
