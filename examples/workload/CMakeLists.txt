add_library(workload STATIC workload.c)
include(CheckCCompilerFlag)
check_c_compiler_flag(-march=native HAVE_MARCH_NATIVE)
# The arithmetic of the three programs is built for this machine, as a user would build it.
add_library(workload_arithmetic INTERFACE)
target_link_libraries(workload_arithmetic INTERFACE workload m)
target_compile_options(workload_arithmetic INTERFACE -O3 $<$<BOOL:${HAVE_MARCH_NATIVE}>:-march=native>)
