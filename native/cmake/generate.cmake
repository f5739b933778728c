# Generates two source files: the list of built-in envs, and a digest of the C++ sources.
# runner/extension.py compares the digest to notice a module that needs a rebuild.

file(GLOB env_headers CONFIGURE_DEPENDS "${native}/envs/*.hpp")
set(includes "")
set(entries "")
foreach(header IN LISTS env_headers)
  get_filename_component(name "${header}" NAME_WE)
  string(APPEND includes "namespace env_${name} {\n#include \"envs/${name}.hpp\"\n}\n")
  string(APPEND entries "      {\"${name}\", &TableOf<env_${name}::Env>::table},\n")
endforeach()
file(CONFIGURE OUTPUT "${generated}/env_tables.cpp" @ONLY CONTENT [[
#include "core/env_library.hpp"
@includes@
const std::map<std::string, const runner::EnvTable*>& runner::env_tables() {
  static const std::map<std::string, const EnvTable*> tables{
@entries@  };
  return tables;
}
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${native}/*.hpp" "${native}/*.cpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
set(digests "")
foreach(source IN LISTS sources)
  file(SHA256 "${source}" digest)
  list(APPEND digests "${digest}")
endforeach()
list(SORT digests)
string(SHA256 digest "${digests}")
file(CONFIGURE OUTPUT "${generated}/source_digest.cpp" @ONLY CONTENT [[
extern const char* const kSourceDigest = "@digest@";
]])
