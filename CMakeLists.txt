cmake_minimum_required(VERSION 3.20...4.1)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(brim VERSION ${version} LANGUAGES CXX)

option(BRIM_DEVELOP "Treat warnings as errors, and use the Python package from the checkout" OFF)
option(BRIM_TESTS "Build the C++ tests and the stand-in driver" OFF)
set(BRIM_SANITIZE "" CACHE STRING "The sanitizers to build with, as for -fsanitize=")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Settings)
include(Dependencies)

add_subdirectory(src)
add_subdirectory(cli)
if(SKBUILD OR BRIM_DEVELOP)
  add_subdirectory(bindings)
endif()
if(BRIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
