# Benchmarks see only the public headers. The versus scripts build theirs for each library.
add_compile_definitions(_GNU_SOURCE)
add_subdirectory(cuda)
add_subdirectory(workloads)

foreach(name corebench clusterbench sharebench recoverybench histogrambench profilebench atomicbench
             hello)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE isomem::isomem)
endforeach()

if(ISOMEM_ACLSHMEM)
  add_executable(udmabench udmabench.c)
  target_link_libraries(udmabench PRIVATE isomem::isomem)
  add_executable(ccubench ccubench.c)
  target_link_libraries(ccubench PRIVATE isomem::isomem)
  add_executable(copybench copybench.c)
  target_link_libraries(copybench PRIVATE isomem::isomem)
endif()
