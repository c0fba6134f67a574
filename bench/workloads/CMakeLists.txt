find_package(MPI QUIET COMPONENTS C)
if(NOT MPI_C_FOUND)
  message(STATUS "isomem: no MPI, so the workloads' MPI versions are left out")
  return()
endif()

function(mpi_version name arithmetic)
  add_executable(${name}_mpi ${name}_mpi.c)
  target_link_libraries(${name}_mpi PRIVATE ${name}_${arithmetic} MPI::MPI_C)
endfunction()

mpi_version(moe layer)
mpi_version(matmul_allreduce product)
mpi_version(work_queue search)
