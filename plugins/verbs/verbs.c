/* An endpoint's RDMA card, on InfiniBand or RoCE version 2. */
#include "endpoint/card.h"

#include "base/plugin.h"

#include <infiniband/verbs.h>
#include <stdlib.h>
#include <string.h>

#define GIDS_MOST 256
#define SEQUENCE_MASK 0xffffff
#define READS_MOST 16
/* A packet is sent again after 4 us times 2 to this power, which is a quarter of a second. */
#define ACK_TIMEOUT 16
#define RETRIES 7

struct card {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_gid_entry gid;
    struct ibv_port_attr port;
    uint8_t reads;
    struct ibv_mr *sink; /* of the reads that follow writes */
    char sink_byte;
};

struct queue_pair {
    struct card *card;
    struct ibv_cq *completions;
    struct ibv_qp *queue;
    uint32_t first_sequence;
};

/* ---- The card ---- */

static bool gid_has(const union ibv_gid *gid, const union ip_address *address)
{
    if (address->any.sa_family == AF_INET6)
        return !memcmp(gid->raw, &address->v6.sin6_addr, sizeof gid->raw);
    return address->any.sa_family == AF_INET && IN6_IS_ADDR_V4MAPPED(gid->raw) &&
           !memcmp(gid->raw + 12, &address->v4.sin_addr, sizeof address->v4.sin_addr);
}

/* The higher, the better. 0 is of no use. */
static int rate(const struct ibv_gid_entry *entry, const union ip_address *near)
{
    if (entry->gid_type == IBV_GID_TYPE_IB)
        return entry->gid_index ? 0 : 3;
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2 || IN6_IS_ADDR_LINKLOCAL(entry->gid.raw))
        return 0;
    return gid_has(&entry->gid, near) ? 4 : IN6_IS_ADDR_V4MAPPED(entry->gid.raw) ? 2 : 1;
}

/* Takes over the context if it has a better port than the card's, and otherwise closes it. */
static void consider(struct card *card, struct ibv_context *context, const union ip_address *near)
{
    struct ibv_gid_entry entries[GIDS_MOST];
    ssize_t count = ibv_query_gid_table(context, entries, GIDS_MOST, 0);
    for (ssize_t i = 0; i < count; i++) {
        struct ibv_port_attr port = {0};
        if (rate(&entries[i], near) <= (card->context ? rate(&card->gid, near) : 0) ||
            ibv_query_port(context, (uint8_t)entries[i].port_num, &port) ||
            port.state != IBV_PORT_ACTIVE)
            continue;
        if (card->context && card->context != context)
            ibv_close_device(card->context);
        *card = (struct card){.context = context, .gid = entries[i], .port = port};
    }
    if (card->context != context)
        ibv_close_device(context);
}

static void card_close(struct card *card)
{
    if (card->sink)
        ibv_dereg_mr(card->sink);
    if (card->domain)
        ibv_dealloc_pd(card->domain);
    if (card->context)
        ibv_close_device(card->context);
    free(card);
}

static struct card *card_open(const union ip_address *near)
{
    struct card *card = calloc(1, sizeof *card);
    if (!card)
        return NULL;
    struct ibv_device **devices = ibv_get_device_list(NULL);
    for (size_t i = 0; devices && devices[i]; i++) {
        struct ibv_context *context =
            devices[i]->transport_type == IBV_TRANSPORT_IB ? ibv_open_device(devices[i]) : NULL;
        if (context)
            consider(card, context, near);
    }
    if (devices)
        ibv_free_device_list(devices);
    struct ibv_device_attr limits;
    if (!card->context || ibv_query_device(card->context, &limits) ||
        !(card->domain = ibv_alloc_pd(card->context)) ||
        !(card->sink = ibv_reg_mr(card->domain, &card->sink_byte, 1, IBV_ACCESS_LOCAL_WRITE))) {
        card_close(card);
        return NULL;
    }
    card->reads = (uint8_t)size_min(
        READS_MOST, size_min((size_t)limits.max_qp_rd_atom, (size_t)limits.max_qp_init_rd_atom));
    return card;
}

static struct card_memory register_memory(struct card *card, void *start, size_t bytes,
                                          enum card_rights rights)
{
    static const unsigned flags[] = {[CARD_LOCAL] = IBV_ACCESS_LOCAL_WRITE,
                                     [CARD_REMOTE_READ] = IBV_ACCESS_REMOTE_READ,
                                     [CARD_REMOTE_WRITE] = IBV_ACCESS_LOCAL_WRITE |
                                                           IBV_ACCESS_REMOTE_READ |
                                                           IBV_ACCESS_REMOTE_WRITE};
    struct ibv_mr *memory = ibv_reg_mr(card->domain, start, bytes, flags[rights]);
    /* Memory that cannot be written may still be the source of a write. */
    if (!memory && rights == CARD_LOCAL)
        memory = ibv_reg_mr(card->domain, start, bytes, 0);
    return memory ? (struct card_memory){memory, memory->lkey, memory->rkey}
                  : (struct card_memory){0};
}

static void deregister_memory(void *handle) { ibv_dereg_mr(handle); }

/* ---- Queue pairs ---- */

static void pair_close(struct queue_pair *pair)
{
    if (pair->queue)
        ibv_destroy_qp(pair->queue);
    if (pair->completions)
        ibv_destroy_cq(pair->completions);
    free(pair);
}

static struct queue_pair *pair_open(struct card *card, bool serves, struct pair_address *address)
{
    struct queue_pair *pair = calloc(1, sizeof *pair);
    if (!pair)
        return NULL;
    *pair = (struct queue_pair){.card = card, .first_sequence = address->nonce & SEQUENCE_MASK};
    /* After a failure, each access has a completion. */
    unsigned depth = serves ? 1 : PAIR_DEPTH;
    pair->completions = ibv_create_cq(card->context, (int)depth, NULL, NULL, 0);
    struct ibv_qp_init_attr wanted = {
        .send_cq = pair->completions,
        .recv_cq = pair->completions,
        .cap = {.max_send_wr = depth, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC};
    struct ibv_qp_attr first = {.qp_state = IBV_QPS_INIT,
                                .port_num = (uint8_t)card->gid.port_num,
                                .qp_access_flags =
                                    serves ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0};
    if (!pair->completions || !(pair->queue = ibv_create_qp(card->domain, &wanted)) ||
        ibv_modify_qp(pair->queue, &first,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)) {
        pair_close(pair);
        return NULL;
    }
    memcpy(address->gid, card->gid.gid.raw, sizeof address->gid);
    address->number = pair->queue->qp_num;
    address->lid = card->port.lid;
    address->mtu = (uint8_t)card->port.active_mtu;
    address->reads = card->reads;
    return pair;
}

static bool pair_connect(struct queue_pair *pair, const struct pair_address *other)
{
    const struct card *card = pair->card;
    uint8_t reads = (uint8_t)size_min(card->reads, other->reads);
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = (enum ibv_mtu)size_min(card->port.active_mtu, other->mtu),
        .dest_qp_num = other->number,
        .rq_psn = other->nonce & SEQUENCE_MASK,
        .max_dest_rd_atomic = reads,
        .ah_attr = {.grh = {.sgid_index = (uint8_t)card->gid.gid_index, .hop_limit = UINT8_MAX},
                    .dlid = other->lid,
                    .is_global = card->gid.gid_type != IBV_GID_TYPE_IB ||
                                 card->port.flags & IBV_QPF_GRH_REQUIRED,
                    .port_num = (uint8_t)card->gid.port_num}};
    memcpy(receiving.ah_attr.grh.dgid.raw, other->gid, sizeof other->gid);
    struct ibv_qp_attr sending = {.qp_state = IBV_QPS_RTS,
                                  .sq_psn = pair->first_sequence,
                                  .timeout = ACK_TIMEOUT,
                                  .retry_cnt = RETRIES,
                                  .max_rd_atomic = reads};
    return !ibv_modify_qp(pair->queue, &receiving,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) &&
           !ibv_modify_qp(pair->queue, &sending,
                          IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                              IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

/* A card acknowledges a write before that is in memory, but lets no read overtake it. So a batch of
 * writes ends with a read of its last byte. */
static bool post(struct queue_pair *pair, const struct card_batch *batch)
{
    struct ibv_send_wr requests[CARD_BATCH_MAX + 1], *refused;
    struct ibv_sge parts[CARD_BATCH_MAX + 1];
    size_t count = batch->count + batch->is_write;
    for (size_t i = 0; i < count; i++) {
        bool follows = i == batch->count;
        const struct card_access *access = &batch->accesses[i - follows];
        parts[i] =
            follows ? (struct ibv_sge){(uintptr_t)&pair->card->sink_byte, 1, pair->card->sink->lkey}
                    : (struct ibv_sge){(uintptr_t)access->local, (uint32_t)access->bytes,
                                       batch->local_key};
        requests[i] = (struct ibv_send_wr){
            .next = i + 1 < count ? &requests[i + 1] : NULL,
            .sg_list = &parts[i],
            .num_sge = 1,
            .opcode = batch->is_write && !follows ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
            .send_flags = i + 1 < count ? 0 : IBV_SEND_SIGNALED,
            .wr.rdma = {access->remote + (follows ? access->bytes - 1 : 0), batch->remote_key}};
    }
    return !ibv_post_send(pair->queue, requests, &refused);
}

static int poll_pair(struct queue_pair *pair)
{
    struct ibv_wc completion;
    int count = ibv_poll_cq(pair->completions, 1, &completion);
    return count < 0 || (count && completion.status != IBV_WC_SUCCESS) ? -1 : count;
}

static const struct card_operations operations = {.open = card_open,
                                                  .close = card_close,
                                                  .register_memory = register_memory,
                                                  .deregister_memory = deregister_memory,
                                                  .pair_open = pair_open,
                                                  .pair_connect = pair_connect,
                                                  .pair_close = pair_close,
                                                  .post = post,
                                                  .poll = poll_pair};

PLUGIN_DEFINE(&operations);
