# Compiler settings for every target, and where things are installed.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

if(BRIM_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -D_GLIBCXX_ASSERTIONS")
  add_compile_options(-fsanitize=${BRIM_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BRIM_SANITIZE})
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The files of one directory are compiled as one, since they share most of their headers and
# templates. So a name in an anonymous namespace has to be unique within its directory.
option(BRIM_UNITY "Compile each directory as one file" ON)

function(brim_compile_by_directory target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BRIM_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${name}")
  endforeach()
endfunction()

function(brim_warnings target)
  # Designated initialisers leave members to their defaults on purpose, and g++ 12 reports
  # overlapping copies and uninitialised values inside std::string and std::optional falsely.
  target_compile_options(
    ${target} PRIVATE -Wall -Wextra -Wconversion -Wno-sign-conversion
                      -Wno-missing-field-initializers $<$<BOOL:${BRIM_DEVELOP}>:-Werror>
                      $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>)
endfunction()

# A wheel and a plain install share one layout below the environment's prefix: bin/brim,
# include/brim, lib/libbrim.a, lib/cmake/brim, and lib/brim for what the command loads.
if(SKBUILD)
  set(BRIM_BIN_DIR ${SKBUILD_SCRIPTS_DIR})
  set(BRIM_PREFIX ${SKBUILD_DATA_DIR}/)
else()
  set(BRIM_BIN_DIR bin)
  set(BRIM_PREFIX "")
endif()
