isomem_job_test(sparse_objects SOURCES objects.c PES 1 3)
isomem_cmocka_test(sparse_jobs SOURCES jobs.c)
isomem_cmocka_test(sparse_pinned INTERNAL SOURCES pinned.c)
