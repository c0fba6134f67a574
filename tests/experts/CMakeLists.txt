isomem_cmocka_test(experts_sums INTERNAL SOURCES sums.c)
isomem_cmocka_test(experts_jobs SOURCES jobs.c)
target_link_libraries(experts_jobs PRIVATE isomem_internal job_common)
add_dependencies(experts_jobs oshrun)

add_executable(experts_model model.c)
target_link_libraries(experts_model PRIVATE test_support isomem)

# Runs the model test on PES, in machines of NODE_SIZE. Further arguments are settings.
function(add_model_test name pes node_size)
  isomem_add_test(experts_model.${name} COMMAND oshrun -np ${pes} $<TARGET_FILE:experts_model>
                  ENVIRONMENT ISOMEM_NODE_SIZE=${node_size} ${ARGN} LABELS ${labels})
endfunction()

add_model_test(1 1 1)
add_model_test(3.apart 3 1)
add_model_test(4 4 4)
add_model_test(8.apart 8 1)
add_model_test(6.shuffled 6 4 ISOMEM_TEST_SHUFFLE=1)
add_model_test(7.checked 7 3 ISOMEM_CHECK=1)
add_model_test(8 8 8)
add_model_test(9.machines 9 4)
# Nothing is lent, and no message leaves unasked.
add_model_test(5.copied 5 3 ISOMEM_TEST_FLIP=68)
set(labels threads)
add_model_test(2 2 2)
add_model_test(2.apart 2 1)
# The search for deadlocks runs in every wait, and must find none.
add_model_test(5.searched 5 2 ISOMEM_TEST_FLIP=32)
