// A JSON file whose values know their places.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

class JsonDocument {
 public:
  /// A value, and the way to it from the root. It lasts as long as its document.
  class Node {
   public:
    const nlohmann::json& value() const { return *value_; }

    /// Each throws a UsageError at this value's line, unless it is of that type.
    std::optional<Node> find(const std::string& key) const;
    Node at(const std::string& key) const;
    std::vector<Node> elements() const;
    const std::string& text() const;
    bool truth() const;
    double number() const;
    int integer(int least, int most) const;

    /// Throws a UsageError at its line, that says `complaint` after its path.
    [[noreturn]] void fail(const std::string& complaint, std::string help = {}) const;

   private:
    friend class JsonDocument;
    Node(const JsonDocument& document, const nlohmann::json& value, std::string path);

    [[noreturn]] void fail_to_be(std::string_view type) const;

    const JsonDocument* document_;
    const nlohmann::json* value_;
    std::string path_;
  };

  /// Takes comments. Throws a UsageError for other faults of syntax, and for a key that stands
  /// twice.
  JsonDocument(std::string_view text, std::string file);

  Node root() const { return {*this, root_, ""}; }

 private:
  std::string_view text_;
  std::string file_;
  nlohmann::json root_;
};

}  // namespace tutti
