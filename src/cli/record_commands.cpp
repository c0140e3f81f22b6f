// `status` and `report`, which only read a run's record.
#include <fmt/format.h>

#include "base/refusal.hpp"
#include "cli/commands.hpp"
#include "record/last_work.hpp"
#include "record/reading.hpp"
#include "record/status.hpp"
#include "record/terminal.hpp"
#include "report/formats.hpp"

namespace watchbill {
namespace {

struct Format {
  std::string name;
  std::string ending;  // of the file's name, unless -o gives one
  std::string mark;    // that every such report holds
  std::string (*write)(const RunState&);
};

const std::vector<Format>& formats() {
  static const std::vector<Format> all{
      {"html", "_report.html", "<title>watchbill report", html_report},
      {"perfetto", "_trace.json", "\n],\"displayTimeUnit\":\"ms\"}\n", perfetto_trace},
      {"junit", "_junit.xml", "?>\n<testsuites name=", junit_xml}};
  return all;
}

struct ReportOptions {
  Path directory = ".";
  std::string suite;
  Path output;
  std::string format;
};

const Format& chosen_format(const ReportOptions& options) {
  for (const auto& format : formats()) {
    if (options.format.empty() ? options.output.extension() == Path(format.ending).extension()
                               : options.format == format.name) {
      return format;
    }
  }
  return formats().front();
}

bool is_a_report(const Path& file, const Format& format) {
  return read_file(file).value_or("").find(format.mark) != std::string::npos;
}

void write_report(const ReportOptions& options) {
  const auto run = read_last_work(find_stream(options.directory, options.suite));
  const auto& format = chosen_format(options);
  auto output = options.output.empty() ? run.record_dir : options.output;
  const bool named_by_us = std::filesystem::is_directory(output);
  if (named_by_us) output /= run.suite + format.ending;
  const auto name = output.filename().string();
  if (std::filesystem::exists(output) &&
      (!std::filesystem::is_regular_file(output) || name.ends_with(stream_suffix) ||
       name.ends_with("_results.json") || (named_by_us && !is_a_report(output, format)))) {
    throw Refusal(fmt::format("a report must not replace {}", output.string()),
                  "name another file with -o");
  }
  try {
    write_atomically(output, format.write(run));
  } catch (const std::system_error& error) {
    throw Refusal(error.what(), "name a file that you can write with -o");
  }
  Terminal().print({{"wrote " + output.string()}});
}

template <typename Options>
void add_run_choice(CLI::App& command, Options& options) {
  command.add_option("suite", options.suite, "The suite (default: the one that ran last)");
  command.add_option("-w,--work_dir", options.directory, "Where it ran (default: here)")
      ->type_name("DIR");
}

}  // namespace

void add_record_commands(CLI::App& app) {
  auto asked = std::make_shared<StatusOptions>();
  auto* status = app.add_subcommand("status", "Show what a run is doing, or how it ended");
  add_run_choice(*status, *asked);
  status->add_flag("--json", asked->json, "Print JSON, with every step");
  status->add_flag("--watch", asked->watch, "Keep showing it until the run ends");
  status->callback([asked] { show_status(*asked); });

  auto wanted = std::make_shared<ReportOptions>();
  auto* report = app.add_subcommand("report", "Write a page that shows where a run's time went");
  add_run_choice(*report, *wanted);
  report->add_option("-o,--output", wanted->output, "Where to (default: SUITE_report.html there)")
      ->type_name("FILE");
  report
      ->add_option("--format", wanted->format,
                   "Default: perfetto for a .json file, junit for .xml, else html")
      ->check(CLI::IsMember({"html", "perfetto", "junit"}));
  report->callback([wanted] { write_report(*wanted); });
}

}  // namespace watchbill
