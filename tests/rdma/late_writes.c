/* A card may acknowledge a write before the target's memory has it, and answers a read only after.
 * This program stands in for such a card: it holds each put back until a get follows it. */
#include "jobs.h"

#include <dlfcn.h>
#include <ucp/api/ucp.h>

#define BYTES (64 * KIB)

static struct held {
    ucp_ep_h endpoint;
    char data[BYTES];
    size_t bytes;
    uint64_t remote;
    ucp_rkey_h key;
} held[16];
static _Atomic size_t puts_held, puts_written;

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libucp.so.0", RTLD_LAZY), #name))

#pragma GCC visibility push(default)
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    (void)param;
    CHECK(count <= BYTES && puts_held < sizeof held / sizeof *held);
    struct held *put = &held[puts_held++];
    *put = (struct held){ep, .bytes = count, .remote = remote_addr, .key = rkey};
    memcpy(put->data, buffer, count);
    return NULL;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    while (puts_written < puts_held) {
        const struct held *put = &held[puts_written++];
        void *request = REAL(ucp_put_nbx)(put->endpoint, put->data, put->bytes, put->remote,
                                          put->key, &(ucp_request_param_t){0});
        if (UCS_PTR_IS_PTR(request))
            REAL(ucp_request_free)(request);
    }
    return REAL(ucp_get_nbx)(ep, buffer, count, remote_addr, rkey, param);
}
#pragma GCC visibility pop

static void send_round(char *data, uint64_t *flag, int round)
{
    static char source[BYTES];
    memset(source, round, BYTES);
    if (round == 1) {
        shmem_putmem_signal(data, source, BYTES, flag, 1, SHMEM_SIGNAL_SET, 1);
    } else if (round == 2) {
        shmem_putmem_signal_nbi(data, source, BYTES, flag, 2, SHMEM_SIGNAL_SET, 1);
    } else {
        shmem_putmem(data, source, BYTES, 1);
        (round == 3 ? shmem_fence : shmem_quiet)();
        shmem_atomic_set(flag, (uint64_t)round, 1);
    }
}

SCENARIO(late_writes)
{
    static uint64_t flag;
    shmem_init();
    char *data = shmem_calloc(1, BYTES);
    for (int round = 1; round <= 4; round++) {
        if (shmem_my_pe() == 0) {
            send_round(data, &flag, round);
            shmem_wait_until(&flag, SHMEM_CMP_EQ, (uint64_t)round);
            CHECK_EQUAL(puts_held, round);
        } else {
            shmem_wait_until(&flag, SHMEM_CMP_EQ, (uint64_t)round);
            CHECK(is_filled(data, BYTES, round));
            shmem_atomic_set(&flag, (uint64_t)round, 0);
        }
    }
    shmem_finalize();
}

LISTED_TEST(short_signals_fences_and_quiets_wait_for_the_targets_memory)
{
    assert_clean(rdma_run(2, "late_writes", NULL));
}
