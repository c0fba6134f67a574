add_library(test_listed STATIC listed.c)
target_link_libraries(test_listed PUBLIC test_support)

isomem_cmocka_test(support_skips SOURCES skips.c)
