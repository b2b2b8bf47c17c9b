// A parsed JSON file whose errors give the line and the path of a value, such as "links[2].to".
#pragma once

#include <nlohmann/json.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tutti {

class JsonDocument {
 public:
  /// A value and its path from the root. A Node must not outlive its document.
  class Node {
   public:
    const nlohmann::json& value() const { return *value_; }

    /// Each accessor throws a UsageError at this value's line if the value has the wrong type. For
    /// a key that is absent or null, `find` returns nullopt and `at` throws.
    std::optional<Node> find(const std::string& key) const;
    Node at(const std::string& key) const;
    std::vector<Node> elements() const;
    const std::string& text() const;
    bool boolean() const;
    double number() const;
    int integer(int min_value, int max_value) const;

    /// Throws a UsageError at this value's line. The message is the value's path followed by
    /// `problem`.
    [[noreturn]] void fail(const std::string& problem, std::string help = {}) const;

   private:
    friend class JsonDocument;
    Node(const JsonDocument& document, const nlohmann::json& value, std::string path);

    [[noreturn]] void fail_wrong_type(std::string_view type) const;

    const JsonDocument* document_;
    const nlohmann::json* value_;
    std::string path_;
  };

  /// Parses `text`, which may contain comments and must outlive the document. Throws a UsageError
  /// for a syntax error or a duplicate key.
  JsonDocument(std::string_view text, std::string file);

  Node root() const { return {*this, root_, ""}; }

 private:
  std::string_view text_;
  std::string file_;
  nlohmann::json root_;
};

}  // namespace tutti
