# peerbench checks the data of every row, so a few rows with no time budget make a test.
add_executable(peerbench ${PROJECT_SOURCE_DIR}/bench/peerbench.c)
target_link_libraries(peerbench PRIVATE isomem)
isomem_add_test(peerbench COMMAND oshrun -np 2 $<TARGET_FILE:peerbench>
                0 p_global put_1m lock allreduce_1m alltoall_64k)

add_executable(collbench ${PROJECT_SOURCE_DIR}/bench/collbench.c)
target_link_libraries(collbench PRIVATE isomem)
isomem_add_test(collbench COMMAND oshrun -np 2 $<TARGET_FILE:collbench> 0 *_8* *_1m*)

isomem_cmocka_test(compare SOURCES compare.c)
target_compile_definitions(compare PRIVATE COMPARE="${PROJECT_SOURCE_DIR}/bench/compare")
