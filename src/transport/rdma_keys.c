/* Fetching the keys of other PEs' regions, and dropping those that have gone stale. */
#include "base/error.h"
#include "base/hash.h"
#include "transport/packets.h"
#include "transport/rdma.h"

#include <stdlib.h>

#define BUCKET_BITS 14
/* They reach 256 GiB of other PEs' memory. A worker that has more starts afresh. */
#define KEYS_MOST ((size_t)1 << 17)
/* An owner that could not pin a region may have freed others meanwhile. */
#define REFUSAL_LASTS SECOND

static struct remote_keys *bucket_of(const struct rdma_worker *worker, int pe, uint64_t symaddr)
{
    uint64_t mixed = (symaddr / REGION_BYTES * JOB_PES_MAX + (uint64_t)pe) * HASH_SPREAD;
    return &worker->keys[mixed >> (64 - BUCKET_BITS)];
}

static struct remote_key *look_up(const struct rdma_worker *worker, int pe, uint64_t symaddr)
{
    struct remote_key *key = NULL;
    if (worker->keys)
        SLIST_FOREACH (key, bucket_of(worker, pe, symaddr), entry)
            if (key->symaddr == symaddr && key->pe == pe)
                break;
    return key;
}

const struct remote_key *keys_find(struct rdma_worker *worker, int pe, uint64_t symaddr)
{
    const struct remote_key *key = look_up(worker, pe, symaddr);
    return key && key->generation == rdma_region(worker->rdma, symaddr)->generation &&
                   (key->key || clock_now() < key->retry)
               ? key
               : NULL;
}

void keys_drop(struct rdma_worker *worker)
{
    for (size_t i = 0; worker->keys && i < (size_t)1 << BUCKET_BITS; i++) {
        for (struct remote_key *key = SLIST_FIRST(&worker->keys[i]), *next; key; key = next) {
            next = SLIST_NEXT(key, entry);
            if (key->key)
                worker->rdma->operations->destroy_key(key->key);
            free(key);
        }
    }
    free(worker->keys);
    worker->keys = NULL;
    worker->key_count = 0;
}

static struct remote_key *add_key(struct rdma_worker *worker, int pe, uint64_t symaddr)
{
    /* A transfer may still need its keys. */
    if (worker->key_count >= KEYS_MOST && !worker->transfer_count)
        keys_drop(worker);
    if (!worker->keys)
        worker->keys = error_calloc((size_t)1 << BUCKET_BITS, sizeof *worker->keys, "network");
    struct remote_key *key = error_calloc(1, sizeof *key, "network");
    *key = (struct remote_key){.pe = pe, .symaddr = symaddr};
    SLIST_INSERT_HEAD(bucket_of(worker, pe, symaddr), key, entry);
    worker->key_count++;
    return key;
}

/* A key that this replaces is of a region that was empty in between, so no transfer needs it. */
static void keep(struct rdma_worker *worker, int pe, uint64_t symaddr,
                 const struct key_reply *reply)
{
    const struct rdma_operations *operations = worker->rdma->operations;
    struct remote_key *key = look_up(worker, pe, symaddr) ?: add_key(worker, pe, symaddr);
    if (key->key)
        operations->destroy_key(key->key);
    key->key = reply->part.end ? operations->unpack_key(worker->handle, pe, reply->key) : NULL;
    key->generation = rdma_region(worker->rdma, symaddr)->generation;
    key->base = reply->base;
    key->part = reply->part;
    key->retry = clock_deadline(REFUSAL_LASTS);
}

struct key_wait {
    LIST_ENTRY(key_wait) entry;
    int pe;
    uint64_t number;
    struct key_reply *reply;
    _Atomic bool is_answered;
};

bool keys_take_reply(struct rdma *rdma, const struct key_request *request,
                     const struct transport_packet *packet)
{
    struct key_wait *asked;
    LIST_FOREACH (asked, &rdma->key_waits, entry)
        if (asked->number == request->number && asked->pe == packet->pe)
            break;
    if (!asked || packet->bytes > sizeof *asked->reply)
        return false;
    memcpy(asked->reply, packet->body, packet->bytes);
    asked->is_answered = true;
    return true;
}

static int ask(struct rdma *rdma, int pe, const struct key_request *request,
               struct key_reply *reply, const char *call)
{
    struct packets *packets = packets_of(rdma->packets);
    struct key_wait asked = {.pe = pe, .number = request->number, .reply = reply};
    if (packets_lock(packets))
        return rdma_halt(rdma);
    LIST_INSERT_HEAD(&rdma->key_waits, &asked, entry);
    packets_carry(packets, PORT_KEYS,
                  &(struct transport_packet){pe, request, .header_bytes = sizeof *request});
    packets_unlock(packets);
    struct wait wait = wait_begin(rdma->base.plan.policy, call);
    wait_describe(&wait, packets_describe_target, &pe);
    int status = WAIT_UNTIL(&wait, asked.is_answered);
    mutex_lock(packets->lock);
    LIST_REMOVE(&asked, entry);
    mutex_unlock(packets->lock);
    return rdma_checked(rdma, status);
}

int keys_fetch(struct rdma_worker *worker, int pe, uint64_t symaddr, const char *call)
{
    const struct rdma_peer *peer = &worker->peers[pe];
    struct key_request request = {symaddr, ++worker->rdma->key_requests,
                                  peer->connection == CONNECTION_NONE};
    struct key_reply *reply = error_calloc(1, sizeof *reply, call);
    int status = ask(worker->rdma, pe, &request, reply, call) ?: worker_lock(worker);
    if (!status) {
        if (peer->connection == CONNECTION_NONE)
            worker_connect(worker, pe, reply);
        /* Another thread may have been quicker. */
        if (peer->connection == CONNECTION_RDMA && !keys_find(worker, pe, symaddr))
            keep(worker, pe, symaddr, reply);
        worker_unlock(worker);
    }
    free(reply);
    return status;
}
