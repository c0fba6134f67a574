# Finds the CUDA toolkit. The few .cu files are built by plain commands, because enabling the
# language would slow every first configuration by several seconds.
option(ISOMEM_CUDA "Build for NVIDIA GPUs, if the CUDA toolkit 12 or later is installed" ON)
set(ISOMEM_CUDA_ARCHITECTURES "80;90" CACHE STRING "GPUs to compile for, the oldest first")

# isomem_cuda_headers: the plugin is built. isomem_nvcc: kernels are too.
set(isomem_cuda_headers OFF)
set(isomem_nvcc OFF)
if(ISOMEM_CUDA AND NOT CMAKE_CROSSCOMPILING AND NOT ISOMEM_SANITIZE MATCHES thread)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND AND TARGET CUDA::cuda_driver)
    set(isomem_cuda_headers ON)
    if(NOT ISOMEM_SANITIZE)
      set(isomem_nvcc ON)
    endif()
  else()
    message(STATUS "isomem: no CUDA toolkit, so GPUs are left out")
  endif()
endif()

# One source serves all, so it is translated once, and kept for the driver to finish for later GPUs.
list(GET ISOMEM_CUDA_ARCHITECTURES 0 oldest_gpu)
list(JOIN ISOMEM_CUDA_ARCHITECTURES ",sm_" gpus)
set(isomem_cuda_targets -arch=compute_${oldest_gpu} -code=compute_${oldest_gpu},sm_${gpus})

# Makes `output` in the current build folder. The other arguments go to nvcc.
function(isomem_run_nvcc output source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(name ${output} NAME)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  add_custom_command(OUTPUT ${output}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -x cu -std=c++17 -O2 -I${PROJECT_SOURCE_DIR}/include
            -Xcompiler=-fPIC,-Wall,-Wextra $<$<BOOL:${ISOMEM_WERROR}>:-Werror=all-warnings>
            -MD -MF ${depfile} ${ARGN} ${source} -o ${output}
    DEPENDS ${source} DEPFILE ${depfile} COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

# Adds a file, compiled as CUDA, to a program or library. The other arguments go to nvcc.
function(isomem_cuda_source target source)
  get_filename_component(name ${source} NAME_WE)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.${name}.o)
  isomem_run_nvcc(${object} ${source} -c ${isomem_cuda_targets} ${ARGN})
  target_sources(${target} PRIVATE ${object})
  target_link_libraries(${target} PRIVATE isomem CUDA::cudart_static stdc++ m)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
  add_dependencies(gpu_programs ${target})
endfunction()

if(isomem_nvcc)
  add_custom_target(gpu_programs)
endif()

# The driver comes with the machine, so a package must not depend on it.
if(isomem_cuda_headers)
  set(CPACK_ISOMEM_SHLIBDEPS_FLAGS -l${PROJECT_BINARY_DIR}/cuda-stub)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/cuda-stub)
  file(CREATE_LINK ${CUDA_cuda_driver_LIBRARY} ${PROJECT_BINARY_DIR}/cuda-stub/libcuda.so.1 SYMBOLIC)
endif()

# A test that needs a GPU. Where there is none, the program says so, and that skips it.
function(isomem_gpu_test name pes program)
  if(ISOMEM_TESTS)
    cmake_parse_arguments(PARSE_ARGV 3 arg "" "" "ENVIRONMENT")
    add_test(NAME ${name} COMMAND oshrun -np ${pes} $<TARGET_FILE:${program}> ${arg_UNPARSED_ARGUMENTS})
    # The library's limit comes first, so that a hang is explained.
    list(PREPEND arg_ENVIRONMENT ISOMEM_CUDA_TIMEOUT=30)
    set_tests_properties(${name} PROPERTIES LABELS gpu TIMEOUT 60 ENVIRONMENT "${arg_ENVIRONMENT}"
                         SKIP_REGULAR_EXPRESSION "install the NVIDIA driver;finds no GPU;no usable GPU")
  endif()
endfunction()
