// A forecast, for people to read.
#pragma once

#include <string>

#include "base/json.hpp"

namespace watchbill {

std::string forecast_text(const Json& forecast);

}  // namespace watchbill
