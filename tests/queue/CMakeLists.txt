isomem_cmocka_test(queue_jobs SOURCES jobs.c)
target_link_libraries(queue_jobs PRIVATE isomem_internal job_common)
add_dependencies(queue_jobs oshrun)

add_executable(queue_model model.c)
target_link_libraries(queue_model PRIVATE test_support isomem)

# Runs the model test on PES, in machines of NODE_SIZE. Further arguments are settings.
function(add_queue_test name pes node_size)
  isomem_add_test(queue_model.${name} COMMAND oshrun -np ${pes} $<TARGET_FILE:queue_model>
                  ENVIRONMENT ISOMEM_NODE_SIZE=${node_size} ${ARGN} LABELS ${labels})
endfunction()

add_queue_test(1 1 1)
add_queue_test(3.apart 3 1)
add_queue_test(4.shuffled 4 2 ISOMEM_TEST_SHUFFLE=1)
# With the first bit of ISOMEM_TEST_FLIP, even a small team uses relays.
add_queue_test(7.checked 7 3 ISOMEM_CHECK=1 ISOMEM_TEST_FLIP=1)
add_queue_test(17.relayed 17 5 ISOMEM_TEST_FLIP=1)
# No message leaves unasked.
add_queue_test(3.asked 3 2 ISOMEM_TEST_FLIP=64)
set(labels threads)
add_queue_test(2 2 2)
# The search for deadlocks runs in every wait, and must find none.
add_queue_test(5.searched 5 3 ISOMEM_TEST_FLIP=33)
