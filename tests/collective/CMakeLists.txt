add_executable(collective_model mixed.c model.c)
target_link_libraries(collective_model PRIVATE api_common)

# Runs the model test on PES, in machines of NODE_SIZE. Further arguments are settings.
function(add_model_test name pes node_size)
  if(node_size EQUAL pes OR TARGET plugin_ucx)
    isomem_add_test(collective_model.${name} COMMAND oshrun -np ${pes} $<TARGET_FILE:collective_model>
                    ENVIRONMENT ISOMEM_NODE_SIZE=${node_size} ${ARGN} LABELS ${labels})
  endif()
endfunction()

add_model_test(1 1 1)
add_model_test(17 17 17)
add_model_test(network 2 1)
add_model_test(nine_machines 9 1)
add_model_test(ragged 17 3)
add_model_test(shuffled 7 2 ISOMEM_TEST_SHUFFLE=1)
set(labels threads)
add_model_test(2 2 2)
add_model_test(5 5 5)
add_model_test(checked 3 3 ISOMEM_CHECK=1)
