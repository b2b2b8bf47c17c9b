// `tutti reshard-checkpoint`: converts a checkpoint to another mesh or format.
#include <tutti/dsl/support/deferred_signals.h>
#include <tutti/dsl/support/text.h>
#include <tutti/tools/cli/command_line.h>
#include <tutti/tools/cli/flags.h>
#include <tutti/tools/cli/progress_line.h>
#include <tutti/tools/cli/reports/checkpoint_report.h>
#include <tutti/tools/cli/user_program/python_process.h>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace tutti::cli {
namespace {

/// `prefix` starts the names of the flags.
std::optional<checkpoint::Sharding> parse_sharding(const ShardingArguments& arguments,
                                                   std::string_view prefix) {
  if (!arguments.mesh) {
    if (arguments.rules.empty() && !arguments.rules_file) return std::nullopt;
    throw UsageError(fmt::format("{0}rule and {0}rules need {0}mesh", prefix));
  }
  checkpoint::Sharding sharding{Mesh::parse(*arguments.mesh)};
  for (const std::string& rule : arguments.rules) {
    const std::size_t equals = rule.find('=');
    if (equals == std::string::npos)
      throw UsageError(fmt::format("{}rule '{}' has no '='", prefix, rule),
                       "write it as GLOB=PLACEMENTS, such as '*.weight=S(0)'");
    sharding.rules.push_back(
        checkpoint::make_rule(std::string(trim(rule.substr(0, equals))), rule.substr(equals + 1)));
  }
  if (arguments.rules_file)
    for (checkpoint::PlacementRule& rule : checkpoint::read_rules(*arguments.rules_file))
      sharding.rules.push_back(std::move(rule));
  return sharding;
}

checkpoint::ConversionResult convert_with_progress(checkpoint::ConversionOptions options) {
  ProgressLine line("reading the input's headers");
  std::int64_t shown_mebibytes = none;
  options.progress = [&](std::int64_t done, std::int64_t total) {
    DeferredSignals::throw_if_pending();
    if (total > 0 && std::exchange(shown_mebibytes, done >> 20) != done >> 20)
      line.show(fmt::format("wrote {} of {} MiB", done >> 20, total >> 20));
  };
  return checkpoint::convert_checkpoint(options);
}

}  // namespace

ExitCode reshard_checkpoint_command(const ReshardCheckpointArguments& arguments) {
  checkpoint::ConversionOptions options{
      .input = arguments.input,
      .output = arguments.output,
      .max_shard_bytes = size_flag("--max-shard-size", arguments.max_shard_size),
      .compares_replicas = !arguments.assumes_equal_replicas,
      .is_dry_run = arguments.dry_run,
      .dcp = arguments.invocation->dcp};
  if (arguments.format)
    options.format = static_cast<checkpoint::OutputFormat>(
        parse_choice("format", checkpoint::output_format_names, *arguments.format));
  // This comes before the rules are read, because a pipe can be read only once.
  if (options.dcp == nullptr && checkpoint::needs_dcp_codec(options))
    restart_in_python(arguments.invocation->arguments);
  for (const ShardingArguments* sharding : {&arguments.source, &arguments.target})
    require_output_not_input(arguments.output, {sharding->rules_file.value_or("")});
  options.source = parse_sharding(arguments.source, "--from-");
  options.target = parse_sharding(arguments.target, "--");

  const std::string output = escape_controls(arguments.output.value_or(""));
  const DeferredSignals signals;
  checkpoint::ConversionResult result;
  try {
    result = convert_with_progress(options);
  } catch (...) {
    // The exception from the progress callback may have passed through Python.
    if (!DeferredSignals::is_pending()) throw;
    print_message(to_string({.place = FileLocation(output),
                             .message = "interrupted by a signal, so nothing was written"}));
    return ExitCode::environment_error;
  }

  for (const Diagnostic& warning : result.warnings) print_message(to_string(warning));
  if (arguments.json)
    print_json(to_json(result));
  else if (arguments.dry_run)
    print_result(describe_conversion(result));
  if (!arguments.dry_run)
    print_message(fmt::format("{}: {}", output, summarize_conversion(result)));
  return ExitCode::success;
}

}  // namespace tutti::cli
