isomem_cmocka_test(message_protocol INTERNAL SOURCES protocol.c)
isomem_cmocka_test(message_tables INTERNAL SOURCES tables.c)
