isomem_cmocka_test(misuse SOURCES misuse.c)
