cmake_minimum_required(VERSION 3.21)
project(isomem VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "One-sided communication through symmetric memory")

option(ISOMEM_ACLSHMEM "Build the aclshmem and CCU interfaces" ON)
option(ISOMEM_TESTS "Build the tests, if cmocka is installed" ${PROJECT_IS_TOP_LEVEL})
option(ISOMEM_EXAMPLES "Build the examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(ISOMEM_WERROR "Treat warnings as errors" OFF)
set(ISOMEM_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# C++ serves only examples and tests.
include(CheckLanguage)
if(ISOMEM_TESTS OR ISOMEM_EXAMPLES)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
  else()
    unset(CMAKE_CXX_COMPILER CACHE) # so that one installed later is found
  endif()
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

# The build folder has the layout of an installation.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR})
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set(CMAKE_INSTALL_RPATH "$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include SYMBOLIC)
endif()

set(c_or_cxx "$<COMPILE_LANGUAGE:C,CXX>")
add_compile_options("$<${c_or_cxx}:-Wall;-Wextra;-Wshadow>")
if(ISOMEM_WERROR)
  add_compile_options("$<${c_or_cxx}:-Werror>")
endif()
if(ISOMEM_SANITIZE)
  add_compile_options(
    "$<${c_or_cxx}:-O1;-g;-fsanitize=${ISOMEM_SANITIZE};-fno-sanitize-recover=all>")
  add_link_options(-fsanitize=${ISOMEM_SANITIZE})
endif()

# Adds each folder below the current one that has a CMakeLists.txt.
function(isomem_add_subfolders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list ${lists})
    get_filename_component(folder ${list} DIRECTORY)
    add_subdirectory(${folder})
  endforeach()
endfunction()

include(cmake/cuda.cmake)

if(ISOMEM_TESTS)
  enable_testing()
endif()
add_subdirectory(src)
add_subdirectory(plugins)
add_subdirectory(cmd)
if(ISOMEM_TESTS)
  add_subdirectory(tests)
endif()
if(ISOMEM_EXAMPLES)
  add_subdirectory(examples)
  add_subdirectory(bench)
endif()
include(cmake/install.cmake)
