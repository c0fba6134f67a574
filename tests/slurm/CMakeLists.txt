# Not a test of ctest, as it needs Slurm: `make test-slurm` runs it inside ./cluster.
if(TARGET plugin_ucx AND TARGET plugin_pmix)
  add_executable(slurm_jobs jobs.c)
  target_link_libraries(slurm_jobs PRIVATE test_listed isomem)
  add_dependencies(slurm_jobs oshrun plugin_ucx plugin_pmix)
  if(TARGET hybrid_mpich)
    add_dependencies(slurm_jobs hybrid_mpich)
  endif()
endif()
