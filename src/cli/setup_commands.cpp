// setup, suite and cache. Python does the work, since it touches the users' objects.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>
#include <optional>

#include "base/command.hpp"
#include "base/refusal.hpp"
#include "base/units.hpp"
#include "base/work_lock.hpp"
#include "cli/commands.hpp"

namespace watchbill {
namespace {

using Text = std::optional<std::string>;
using Words = std::vector<std::string>;

std::string text_of(const Json& row, const char* field) { return row[field].get<std::string>(); }

// What `setup` and `suite` have in common.
struct Setting {
  Text source;
  std::string work_dir;
  Text config_file;
  Text machine;
  Text baseline_dir;
  std::string component_path;
  std::string model;
  bool copy_executable = false;
  bool concurrent_steps = false;
  bool clean = false;

  [[nodiscard]] Json request() const {
    Json options = Json::object();
    if (!component_path.empty()) options["paths"]["component_path"] = component_path;
    if (!model.empty()) options[""]["model"] = model;
    if (copy_executable) options["setup"]["copy_executable"] = "True";
    if (concurrent_steps) options["job"]["concurrent_steps"] = "True";
    return {{"work_dir", work_dir},
            {"config_file", or_null(config_file)},
            {"machine", or_null(machine)},
            {"baseline_dir", or_null(baseline_dir)},
            {"clean", clean},
            {"options", options}};
  }
};

void add_setting(CLI::App& command, Setting& setting) {
  add_source_argument(command, setting.source);
  command.add_option("-w,--work_dir", setting.work_dir, "Where to set up")->required();
  command.add_option("-f,--config_file", setting.config_file, "Options that override all others");
  command.add_option("-m,--machine", setting.machine, "A machine's name, or its config file");
  command.add_option("-b,--baseline_dir", setting.baseline_dir,
                     "An earlier work directory to compare outputs with");
  command.add_option("-p,--component_path", setting.component_path,
                     "Where the model is built: sets [paths] component_path");
  command.add_option("--model", setting.model, "Sets `model` in the component's section");
  command.add_flag("--copy_executable", setting.copy_executable, "Sets [setup] copy_executable");
  command.add_flag("--concurrent_steps", setting.concurrent_steps, "Sets [job] concurrent_steps");
  command.add_flag("--clean_tasks", setting.clean,
                   "First delete the directories of these tasks and their steps, results and all");
  const auto refuse = [](const auto& /*value*/) {
    throw Refusal("watchbill does not build models",
                  "build it yourself, and give its path with -p");
  };
  command.add_flag_function("--build,--clean_build,--quiet_build,--debug", refuse)->group("");
  command.add_option_function<std::string>("--branch,--cmake_flags", refuse)->group("");
}

void set_up(const Setting& setting, const std::string& function, Json keywords,
            const Interpreter& python) {
  keywords["source"] = or_null(setting.source);
  const WorkLock lock(setting.work_dir);
  const Json done = call_in_child(python, "watchbill.commands.setting_up:" + function, keywords);
  for (const auto& warning : done["warnings"].get<Words>()) {
    fmt::print(stderr, "warning: {}\n", warning);
  }
  const auto tasks = done["tasks"].get<Words>();
  const int cached = done["cached"];
  fmt::print("Set up {} with {}{}:\n  {}\n", count_of(std::ssize(tasks), "task"),
             count_of(done["steps"], "step"), cached > 0 ? fmt::format(" ({} cached)", cached) : "",
             fmt::join(tasks, "\n  "));
  fmt::print("target cores: {}\nminimum cores: {}\n", done["target_cores"].get<std::int64_t>(),
             done["minimum_cores"].get<std::int64_t>());
  fmt::print("Run it in {} with: watchbill parallel {}\n", text_of(done, "work_dir"),
             shell_words({text_of(done, "suite")}));
  if (done.contains("job_script")) {
    fmt::print("or on {} with: {} {}\n", count_of(done["nodes"], "node"), text_of(done, "submit"),
               shell_words({Path(text_of(done, "job_script")).filename().string()}));
  }
}

void add_setup(CLI::App& app, Invocation& invocation) {
  struct Options : Setting {
    Words tasks, numbers, cached, free_running;
    std::string suite = "custom";
  };
  auto options = std::make_shared<Options>();
  auto& command = *app.add_subcommand("setup", "Set tasks up in a work directory");
  command.footer("Example: watchbill setup ocean.py -t ocean/channel/default -w work");
  command.add_option("-t,--tasks", options->tasks, "The tasks' paths (default: all of the source)");
  command.add_option("-n,--task_number", options->numbers,
                     "The tasks' numbers from `list`; a suffix c caches every step");
  command.add_option("--suite_name", options->suite, "The name to run them by (default: custom)");
  command.add_option("--cached", options->cached,
                     "Steps of one task to link from the cache, or _all");
  command.add_option("--free_running", options->free_running,
                     "Steps of one task never to cache, or _all");
  add_setting(command, *options);
  command.callback([options, &invocation] {
    Json request = options->request();
    request["suite"] = options->suite;
    set_up(*options, "set_up_tasks",
           {{"tasks", options->tasks},
            {"numbers", options->numbers},
            {"cached", options->cached},
            {"free_running", options->free_running},
            {"request", request}},
           invocation.python);
  });
}

void add_suite(CLI::App& app, Invocation& invocation) {
  struct Options : Setting {
    std::string component, suite;
  };
  auto options = std::make_shared<Options>();
  auto& command = *app.add_subcommand("suite", "Set a suite of tasks up in a work directory");
  command.footer("Example: watchbill suite ocean.py -c ocean -t nightly -w work");
  command.add_option("-c,--component", options->component, "The suite's component")->required();
  command.add_option("-t,--task_suite", options->suite, "The suite's name, or its file")
      ->required();
  add_setting(command, *options);
  command.callback([options, &invocation] {
    set_up(*options, "set_up_suite",
           {{"component", options->component},
            {"suite", options->suite},
            {"request", options->request()}},
           invocation.python);
  });
}

void add_cache(CLI::App& app, Invocation& invocation) {
  struct Options {
    Words steps;
    Text date;
    bool dry_run = false;
  };
  auto options = std::make_shared<Options>();
  auto& command = *app.add_subcommand("cache", "Copy finished steps' outputs to the cache");
  command.footer(
      "The cache is under [paths] database_root. The map of its files is updated in the current "
      "directory; move it to the component's directory to use it.");
  command.add_option("-i,--orig_steps", options->steps, "The steps' directories")->required();
  command.add_option("-d,--date_string", options->date, "YYMMDD, for file names (default: today)");
  command.add_flag("-r,--dry_run", options->dry_run, "Only say what would be copied");
  command.callback([options, &invocation] {
    const Json done = call_in_child(invocation.python, "watchbill.setup.cache:update_cache",
                                    {{"steps", options->steps},
                                     {"date", or_null(options->date)},
                                     {"dry_run", options->dry_run}});
    for (const auto& pair : done["copies"].get<std::vector<Words>>()) {
      fmt::print("{}\n  ==> {}\n", pair[0], pair[1]);
    }
    for (const auto& map : done["maps"].get<Words>()) {
      fmt::print("{} {}\n", options->dry_run ? "Would update" : "Updated", map);
    }
  });
}

}  // namespace

void add_source_argument(CLI::App& command, Text& source) {
  command.add_option("source", source,
                     "A Python file or package with components (default: those installed)");
}

void add_setup_commands(CLI::App& app, Invocation& invocation) {
  add_setup(app, invocation);
  add_suite(app, invocation);
  add_cache(app, invocation);
}

}  // namespace watchbill
