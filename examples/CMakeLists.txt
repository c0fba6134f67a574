# Each folder is one example. They see only the public headers, and run as tests.
add_compile_definitions(_GNU_SOURCE)

# tests/aclshmem/examples.c runs these.
function(isomem_aclshmem_example name source)
  if(ISOMEM_ACLSHMEM)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE isomem)
  endif()
endfunction()

isomem_add_subfolders()
