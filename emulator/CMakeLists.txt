# CUDA on the CPU: docs/emulator.md. It needs no toolkit, and is no part of the library.
find_program(ISOMEM_CLANG NAMES clang clang-14)
if(ISOMEM_SANITIZE MATCHES thread OR CMAKE_CROSSCOMPILING)
  set(missing "this kind of build")
elseif(NOT CMAKE_CXX_COMPILER_LOADED)
  set(missing "no C++, which ISOMEM_TESTS or ISOMEM_EXAMPLES turns on")
elseif(NOT ISOMEM_CLANG)
  set(missing "no clang")
endif()
if(missing)
  message(STATUS "isomem: ${missing}, so the emulated GPU is left out")
  set_property(GLOBAL PROPERTY isomem_no_emulator "${missing}")
  return()
endif()

set(plugins ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/isomem)
set(folder ${plugins}/emulator)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/include ${folder}/include SYMBOLIC)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(include src)

add_library(emulator_core OBJECT src/access.cpp src/arithmetic.cpp src/base.cpp src/checker.cpp
            src/grid.cpp src/memory.cpp src/parser.cpp)
# These spend little time running, and much being optimised.
set_source_files_properties(src/calls.cpp src/device.cpp src/driver.cpp src/parser.cpp
                            src/runtime.cpp compiler/main.cpp compiler/toolkit.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)

add_library(isomem_emulator SHARED src/calls.cpp src/device.cpp src/driver.cpp src/runtime.cpp)
target_link_libraries(isomem_emulator PRIVATE emulator_core Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(isomem_emulator PRIVATE LINKER:-z,nodelete)
set_target_properties(isomem_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})

add_executable(emulator_compiler compiler/main.cpp compiler/toolkit.cpp)
target_link_libraries(emulator_compiler PRIVATE emulator_core Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(emulator_compiler PROPERTIES OUTPUT_NAME compile RUNTIME_OUTPUT_DIRECTORY ${folder})

# The CUDA plugin and its kernels again, from the same source.
add_library(plugin_cuda_emulated MODULE ${PROJECT_SOURCE_DIR}/plugins/cuda/driver.c)
target_link_libraries(plugin_cuda_emulated PRIVATE isomem_internal isomem_emulator)
set_target_properties(plugin_cuda_emulated PROPERTIES PREFIX "" OUTPUT_NAME cuda_emulated
                      LIBRARY_OUTPUT_DIRECTORY ${plugins} INSTALL_RPATH $ORIGIN/emulator)

file(GLOB_RECURSE headers include/* ${PROJECT_SOURCE_DIR}/include/*
     ${PROJECT_SOURCE_DIR}/plugins/cuda/*.cuh)
set(step ${PROJECT_SOURCE_DIR}/plugins/cuda/step.cu)
add_custom_command(OUTPUT ${plugins}/cuda_emulated.fatbin
  COMMAND ${CMAKE_COMMAND} -E env SHMEM_CLANG=${ISOMEM_CLANG} ${folder}/compile -ptx ${step}
          -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src -o ${plugins}/cuda_emulated.fatbin
  DEPENDS emulator_compiler ${step} ${PROJECT_SOURCE_DIR}/src/gpu/driver.h ${headers} VERBATIM)
add_custom_target(emulator ALL DEPENDS ${plugins}/cuda_emulated.fatbin)
add_dependencies(emulator plugin_cuda_emulated isomem oshcc oshcxx oshrun)

set(installed ${CMAKE_INSTALL_LIBDIR}/isomem)
install(TARGETS isomem_emulator emulator_compiler DESTINATION ${installed}/emulator)
install(DIRECTORY include DESTINATION ${installed}/emulator)
install(TARGETS plugin_cuda_emulated DESTINATION ${installed})
install(FILES ${plugins}/cuda_emulated.fatbin DESTINATION ${installed})
