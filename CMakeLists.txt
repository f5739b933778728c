cmake_minimum_required(VERSION 3.21)
project(runner LANGUAGES CXX)

option(RUNNER_MODULE "Build the Python module" ON)
option(RUNNER_CHECKS "Build the C++ checks in tests/native" OFF)
option(RUNNER_WERROR "Treat warnings as errors" OFF)
set(RUNNER_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

set(native "${PROJECT_SOURCE_DIR}/native")
set(generated "${PROJECT_BINARY_DIR}/generated")
include("${native}/cmake/generate.cmake")
include_directories("${native}")

# The compiler must not fuse multiply-adds by itself, or an env would differ between CPUs.
if(MSVC)
  add_compile_options(/W3 /fp:precise /permissive- /utf-8 $<$<BOOL:${RUNNER_WERROR}>:/WX>)
else()
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off -fno-math-errno
    $<$<BOOL:${RUNNER_WERROR}>:-Werror>)
endif()
if(RUNNER_SANITIZE)
  # Compiling takes longer than the tests, so optimise little and make ASan's checks function calls.
  add_compile_options(-fsanitize=${RUNNER_SANITIZE} -fno-sanitize-recover=all -g1 -Og
    $<$<CXX_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
  add_link_options(-fsanitize=${RUNNER_SANITIZE})
endif()

find_package(Threads REQUIRED)
add_library(runner_pool STATIC "${native}/core/pool.cpp")
target_link_libraries(runner_pool PUBLIC Threads::Threads)

file(GLOB kernel_sources CONFIGURE_DEPENDS "${native}/kernels/*.cpp")
add_library(runner_core STATIC
  ${kernel_sources} "${native}/core/env_batch.cpp" "${native}/core/env_kind.cpp"
  "${native}/core/env_library.cpp" "${generated}/env_tables.cpp")
target_link_libraries(runner_core PUBLIC runner_pool ${CMAKE_DL_LIBS})
if(RUNNER_SANITIZE)  # as one unit, so that the standard library's templates are instrumented once
  set_target_properties(runner_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

# Compiles the SIMD kernels for one instruction set. kernels/dispatch.cpp chooses at run time.
function(add_instruction_set name)
  add_library(simd_${name} OBJECT "${native}/kernels/simd/unit.cpp")
  target_compile_definitions(simd_${name} PRIVATE RUNNER_ISA=${name} RUNNER_TABLE=kernels_${name})
  # GCC would otherwise undo the interleaving of independent chains of arithmetic.
  target_compile_options(simd_${name} PRIVATE ${ARGN} $<$<CXX_COMPILER_ID:GNU>:-fno-tree-ter>)
  if(RUNNER_SANITIZE)  # at -Og a product's sums stay in memory, and the tests take minutes
    target_compile_options(simd_${name} PRIVATE -O1)
  endif()
  target_sources(runner_core PRIVATE $<TARGET_OBJECTS:simd_${name}>)
endfunction()

# The compiler is asked, because CMAKE_SYSTEM_PROCESSOR names the host in a macOS cross build.
include(CheckCXXSourceCompiles)
check_cxx_source_compiles([[
#if !defined(__x86_64__) && !defined(_M_X64)
#error not x86-64
#endif
int main() {}
]] RUNNER_X86)
if(NOT RUNNER_X86)
  add_instruction_set(neon)
elseif(MSVC)
  add_instruction_set(baseline)
  add_instruction_set(avx2 /arch:AVX2)
  add_instruction_set(avx512 /arch:AVX512)
else()
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC spills wide registers with aligned moves, and on Windows cannot align the stack for them.
    set(unaligned -Wa,-muse-unaligned-vector-move)
  endif()
  add_instruction_set(baseline)
  add_instruction_set(avx2 -mavx2 -mfma ${unaligned})
  add_instruction_set(avx512 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma ${unaligned})
endif()

if(RUNNER_MODULE)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  # A top-level module, not one inside `runner`, so that a checkout's source folder finds it too.
  pybind11_add_module(_runner_native NO_EXTRAS "${native}/module.cpp" "${generated}/source_digest.cpp")
  if(NOT MSVC)  # nothing here is hot, and this halves the longest compilation
    target_compile_options(_runner_native PRIVATE $<IF:$<CONFIG:Release>,-O1,-O0>)
  endif()
  target_link_libraries(_runner_native PRIVATE runner_core)
  install(TARGETS _runner_native DESTINATION .)
  install(FILES "${native}/_runner_native.pyi" DESTINATION .)
  install(DIRECTORY conf sweeps DESTINATION runner)
  # These headers are compiled at first use, for a user's own env or for a GPU.
  install(DIRECTORY "${native}/core" "${native}/user" "${native}/envs" "${native}/gpu"
    DESTINATION runner/include)
endif()

if(RUNNER_CHECKS)
  add_executable(check_pool tests/native/check_pool.cpp)
  target_link_libraries(check_pool PRIVATE runner_pool)
  add_executable(check_kernels tests/native/check_kernels.cpp)
  target_link_libraries(check_kernels PRIVATE runner_core)
endif()
