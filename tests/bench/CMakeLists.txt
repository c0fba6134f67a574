# peerbench checks the data of every row, so a few rows with no time budget make a test.
add_executable(peerbench ${PROJECT_SOURCE_DIR}/bench/peerbench.c)
target_link_libraries(peerbench PRIVATE isomem)
isomem_add_test(peerbench COMMAND oshrun -np 2 $<TARGET_FILE:peerbench>
                0 p_global put_1m lock allreduce_1m alltoall_64k)

isomem_cmocka_test(compare SOURCES compare.c)
target_compile_definitions(compare PRIVATE COMPARE="${PROJECT_SOURCE_DIR}/bench/compare")
