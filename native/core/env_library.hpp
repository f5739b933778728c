// Finds an env, which is built into the module or compiled from a user's header.
#pragma once

#include <map>
#include <string>

#include "core/env_table.hpp"

namespace runner {

// One entry for each header in envs/, by its file name. The build writes this function.
const std::map<std::string, const EnvTable*>& env_tables();

// The built-in env of that name, or else the env in `library`, the UTF-8 path of a build of
// user/unit.cpp. A library stays loaded, since any number of batches may hold its table.
const EnvTable& find_env(const std::string& name, const std::string& library);

}  // namespace runner
