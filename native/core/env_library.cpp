#include "core/env_library.hpp"

#include "core/array.hpp"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace runner {
namespace {

constexpr char kSymbol[] = "runner_env_table";

const void* symbol_in(const std::string& library) {
#ifdef _WIN32
  std::wstring wide(library.size() + 1, L'\0');
  MultiByteToWideChar(CP_UTF8, 0, library.c_str(), -1, wide.data(), int(wide.size()));
  const HMODULE module = LoadLibraryW(wide.c_str());
  require(module, "cannot load " + library);
  return reinterpret_cast<const void*>(GetProcAddress(module, kSymbol));
#else
  void* module = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!module) throw std::invalid_argument(std::string("cannot load ") + dlerror());
  return dlsym(module, kSymbol);
#endif
}

}  // namespace

const EnvTable& find_env(const std::string& name, const std::string& library) {
  if (library.empty()) {
    const auto found = env_tables().find(name);
    require(found != env_tables().end(), "there is no native env named " + name);
    return *found->second;
  }
  const auto* table = static_cast<const EnvTable*>(symbol_in(library));
  require(table && table->version == kEnvTableVersion, library + " holds no env for this runner");
  return *table;
}

}  // namespace runner
