/* What a job does with an RDMA device: it opens no port, and is served even without wake-ups. */
#include "jobs.h"

#include <dlfcn.h>
#include <uct/api/uct.h>

static long word;

/* Makes every transport look like EFA's, which cannot wake a thread. */
__attribute__((visibility("default"))) ucs_status_t uct_iface_query(uct_iface_h iface,
                                                                    uct_iface_attr_t *iface_attr)
{
    __typeof__(uct_iface_query) *real = dlsym(dlopen("libuct.so.0", RTLD_LAZY), "uct_iface_query");
    ucs_status_t status = real(iface, iface_attr);
    if (getenv("NO_EVENTS"))
        iface_attr->cap.event_flags = 0;
    return status;
}

/* PE 1 stays outside the library until PE 0's second atomic has been served. */
SCENARIO(no_events)
{
    shmem_init();
    shmem_barrier_all();
    for (int i = 0; i < 2 && shmem_my_pe() == 0; i++) {
        usleep(100000);
        CHECK_EQUAL(shmem_atomic_fetch_inc(&word, 1), i);
    }
    while (shmem_my_pe() == 1 && __atomic_load_n(&word, __ATOMIC_ACQUIRE) < 2)
        usleep(1000);
    shmem_finalize();
}

LISTED_TEST(a_device_that_cannot_wake_a_thread_is_polled)
{
    assert_clean(job_run(2, "no_events",
                         WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx", "NO_EVENTS=1",
                               "UCX_TLS=tcp", "UCX_NET_DEVICES=lo")));
}

SCENARIO(listeners)
{
    shmem_init();
    shmem_atomic_inc(&word, 1 - shmem_my_pe());
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        fputs(process_run(WORDS("ss", "-Hltn"), NULL)->out, stdout);
    shmem_finalize();
}

LISTED_TEST(short_ucx_opens_no_tcp_port_beside_a_device)
{
    NEED_DEVICE();
    static const char *const transports[] = {"UCX_TLS=all", "UCX_TLS=^sm",
                                             "UCX_TLS=tcp,rc_verbs,ud_verbs"};
    for (int i = 0; i < 3; i++) {
        const struct process *job = job_run(
            2, "listeners",
            WORDS("ISOMEM_NODE_SIZE=1", "UCX_NET_DEVICES=all", "SHMEM_DEBUG=1", transports[i]));
        assert_int_equal(job->status, 0);
        assert_contains(job->err, "puts and gets go by RDMA");
        assert_string_equal(job->out, "");
    }
}

LISTED_TEST(short_a_device_that_ucx_is_not_to_use_leaves_our_sockets)
{
    NEED_DEVICE();
    const struct process *job =
        job_run(2, "listeners", WORDS("ISOMEM_NODE_SIZE=1", "UCX_NET_DEVICES=all", "UCX_TLS=tcp"));
    assert_clean(job);
    assert_int_equal(count_text(job->out, "LISTEN"), 2);
    assert_int_equal(count_text(job->out, "127.0.0.1:"), 2);
}
