#pragma once

#include <tutti/tests/support/local_transport.h>
#include <tutti/tests/support/runs.h>
#include <tutti/tests/support/testing.h>

#include <array>

namespace tutti::test {

inline const CommunicatorOptions modest{.shared_bytes = 1 << 30};

/// Each way to start ranks. A forked rank cannot CHECK, so a body reports by `require`.
struct Launcher {
  const char* name;
  void (*run)(int, const Body&, const CommunicatorOptions&);
};

inline constexpr Launcher as_threads{"threads", Communicator::threads};
inline constexpr Launcher as_processes{"processes", Communicator::processes};
inline constexpr Launcher by_messages{
    "messages", [](int ranks, const Body& body, const CommunicatorOptions& options) {
      run_on_messages(ranks, options, body);
    }};

/// Forked ranks join again, by an allgather of their first communicator.
inline constexpr Launcher by_allgather{
    "allgather", [](int ranks, const Body& body, const CommunicatorOptions& options) {
      const auto join = [&](Communicator& first) {
        Communicator second = Communicator::from_allgather(
            first.rank(), ranks, [&](auto own, auto all) { first.exchange(own, all); }, options);
        body(second);
      };
      Communicator::processes(ranks, join, modest);
    }};

inline constexpr std::array launchers{as_threads, as_processes, by_messages, by_allgather};

/// Throws unless the text holds that part.
inline void require_in(const std::string& text, const std::string& part,
                       SourceLocation where = SourceLocation::current()) {
  require(text == Containing(part), "'" + part + "' is not in: " + text, where);
}

}  // namespace tutti::test
