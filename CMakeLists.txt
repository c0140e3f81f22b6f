cmake_minimum_required(VERSION 3.25)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(watchbill VERSION ${version} LANGUAGES CXX)

option(WATCHBILL_PYTHON "Build the Python extension" OFF)
option(WATCHBILL_TESTS "Build the C++ tests" OFF)
option(WATCHBILL_FUZZ "Build the libFuzzer targets, with Clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_library(HWLOC_LIBRARY hwloc REQUIRED)
find_path(HWLOC_INCLUDE_DIR hwloc.h REQUIRED)
find_library(SECCOMP_LIBRARY seccomp REQUIRED)
find_path(SECCOMP_INCLUDE_DIR seccomp.h REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

file(GLOB core_sources CONFIGURE_DEPENDS src/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/src/(bindings|preload|rank)/[^/]*$")
add_library(watchbill_core STATIC ${core_sources})
include(src/report/page.cmake)
# With CMAKE_UNITY_BUILD, each folder is one unit. Most of a build is the same few headers.
set_target_properties(watchbill_core PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source ${core_sources})
  string(REGEX REPLACE ".*/([^/]+)/[^/]+$" "\\1" folder ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()
target_include_directories(watchbill_core PUBLIC src)
target_include_directories(watchbill_core SYSTEM PRIVATE ${ASIO_INCLUDE_DIR} ${HWLOC_INCLUDE_DIR}
                                                         ${SECCOMP_INCLUDE_DIR})
target_compile_definitions(watchbill_core PRIVATE WATCHBILL_VERSION="${PROJECT_VERSION}")
target_compile_options(watchbill_core PUBLIC -Wall -Wextra -Wno-missing-field-initializers)
target_link_libraries(
  watchbill_core
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE CLI11::CLI11 OpenSSL::SSL ${CMAKE_DL_LIBS} ${HWLOC_LIBRARY} ${SECCOMP_LIBRARY})

add_executable(watchbill-rank src/rank/main.cpp)
target_link_libraries(watchbill-rank PRIVATE watchbill_core)
target_link_options(watchbill-rank PRIVATE LINKER:--as-needed) # It starts once for every rank.
install(TARGETS watchbill-rank RUNTIME DESTINATION watchbill)

# It is loaded into users' programs, so it must bring no C++ runtime with it, and no sanitizer's.
# Its hook on dlsym relies on -O2 for a tail call.
file(GLOB preload_sources CONFIGURE_DEPENDS src/preload/*.cpp)
add_library(watchbill-observe SHARED ${preload_sources})
set_target_properties(watchbill-observe PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
target_include_directories(watchbill-observe PRIVATE src)
target_compile_options(watchbill-observe PRIVATE -Wall -Wextra -O2 -fno-exceptions -fno-rtti
                                                 -fno-sanitize=all -U_GLIBCXX_ASSERTIONS)
target_link_options(watchbill-observe PRIVATE LINKER:-Bsymbolic,--no-undefined,--as-needed,-z,now)
target_link_libraries(watchbill-observe PRIVATE ${CMAKE_DL_LIBS})
install(TARGETS watchbill-observe LIBRARY DESTINATION watchbill)

if(WATCHBILL_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
  nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${binding_sources})
  target_link_libraries(_core PRIVATE watchbill_core)
  set_target_properties(nanobind-static PROPERTIES UNITY_BUILD OFF)
  install(TARGETS _core LIBRARY DESTINATION watchbill)
endif()

if(WATCHBILL_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

if(WATCHBILL_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
