isomem_cmocka_test(unit_allocator INTERNAL SOURCES allocator.c)
isomem_cmocka_test(unit_copy INTERNAL SOURCES copy.c)
isomem_cmocka_test(unit_parsers INTERNAL SOURCES parsers.c)
isomem_cmocka_test(unit_reducers INTERNAL SOURCES reducers.c ../api/elements.c)
isomem_cmocka_test(unit_engine INTERNAL SOURCES engine.c LABELS threads)

isomem_add_test(layers COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/tests/layers.cmake)
isomem_add_test(names COMMAND ${CMAKE_COMMAND} -P ${PROJECT_SOURCE_DIR}/tests/names.cmake)
