// Symbol visibility. The library is built with hidden visibility, so libtutti.so exports only what
// these macros mark.
#pragma once

/// Marks a class or function of the public interface. Later releases stay source compatible with
/// it, but not ABI compatible.
#define TUTTI_API __attribute__((visibility("default")))

/// Marks an internal class or function that tutti's own command, benchmarks or Python module call.
/// Applications must not use it: it can change in any release.
#define TUTTI_PRIVATE_API __attribute__((visibility("default")))

/// Hides a nested class, which would otherwise be exported with the class that encloses it.
#define TUTTI_HIDDEN __attribute__((visibility("hidden")))
