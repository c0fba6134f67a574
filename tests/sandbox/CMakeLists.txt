isomem_cmocka_test(sandbox_jobs SOURCES calls.c files.c limits.c workout.c)
target_link_libraries(sandbox_jobs PRIVATE job_common)
add_dependencies(sandbox_jobs oshrun oshcc oshinfo)

isomem_cmocka_test(sandbox_system INTERNAL SOURCES system.c)
isomem_cmocka_test(sandbox_cpus INTERNAL SOURCES cpus.c)

# For `make test-gvisor`. UCX finds no network device there, so these take the place of the tests
# named NAME.machines, which ask for it.
foreach(name api_routines api_collectives api_transfers api_threads)
  add_test(NAME ${name}.machines_tcp CONFIGURATIONS gvisor
           COMMAND oshrun -np 4 $<TARGET_FILE:${name}>)
  set_tests_properties(${name}.machines_tcp PROPERTIES TIMEOUT 120
                       ENVIRONMENT "ISOMEM_NODE_SIZE=2;ISOMEM_NETWORK=tcp")
endforeach()
