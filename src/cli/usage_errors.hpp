// Saying what was wrong with a command line, and what was probably meant.
#pragma once

#include <CLI/CLI.hpp>

#include "base/refusal.hpp"

namespace watchbill {

// `app` is as the failed parse left it.
Refusal explain_usage(const CLI::App& app, const CLI::ParseError& error);

}  // namespace watchbill
