/* The messages for the rules that <isomem/acl_engines.h> checks. */
#include "front/aclshmem/front.h"

#define ONE_BATCH "; submit the batch first, and zero a state before its first use"

static _Noreturn void refuse_batch(enum isomem_acl_rule rule, long long given, long long wanted,
                                   const char *call)
{
    switch (rule) {
    case ISOMEM_ACL_RULE_BATCH_CQE:
        error_fatal(call, "the config's cqe is %lld; a %s needs cqe %lld, as in %s", given,
                    wanted ? "submit" : "deferred call", wanted,
                    wanted ? "ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT"
                           : "ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE");
    case ISOMEM_ACL_RULE_BATCH_STATE:
        error_fatal(call, "the batch's state is a null pointer; give an aclshmemx_submit_state_t");
    case ISOMEM_ACL_RULE_BATCH_OPERATION:
        error_fatal(call, "a batch cannot hold both puts and gets" ONE_BATCH);
    case ISOMEM_ACL_RULE_BATCH_PE:
        error_fatal(call, "this call is for PE %lld, but its batch for PE %lld" ONE_BATCH, given,
                    wanted);
    case ISOMEM_ACL_RULE_BATCH_QP:
        error_fatal(call, "this call is on QP %lld, but its batch on QP %lld" ONE_BATCH, given,
                    wanted);
    case ISOMEM_ACL_RULE_BATCH_BUF:
        error_fatal(call, "buf is %lld, but its batch's is %lld" ONE_BATCH, given, wanted);
    case ISOMEM_ACL_RULE_BATCH_SYNC_ID:
        error_fatal(call, "sync_id is %lld, but its batch's is %lld" ONE_BATCH, given, wanted);
    case ISOMEM_ACL_RULE_BATCH_LENGTH:
        error_fatal(call, "this is entry %lld of a batch, which holds %lld; submit sooner", given,
                    wanted);
    case ISOMEM_ACL_RULE_BATCH_ROOM:
        error_fatal(call,
                    "ub_size is %lld bytes, but a batch of %lld needs %lld; give a larger "
                    "workspace, or submit sooner",
                    given, wanted / ACLSHMEMX_UDMA_ENTRY_SIZE, wanted);
    default: error_fatal(call, "rule %d of a newer header is broken; update the library", rule);
    }
}

/* Values are shown signed, since a huge one usually began as a negative int. */
void isomem_acl_refuse(enum isomem_acl_rule rule, uint64_t given_bits, uint64_t wanted_bits,
                       const char *call)
{
    long long given = (long long)given_bits, wanted = (long long)wanted_bits;
    switch (rule) {
    case ISOMEM_ACL_RULE_ALIGNED:
        error_fatal(call, "the workspace buf is at %lld (%#llx); align it to %lld bytes", given,
                    (unsigned long long)given, wanted);
    case ISOMEM_ACL_RULE_ROOM:
        error_fatal(call, "the workspace's ub_size is %lld bytes; give %lld to %u", given, wanted,
                    UINT32_MAX);
    case ISOMEM_ACL_RULE_LENGTH:
        error_fatal(call,
                    "elem_size is %lld elements of %lld bytes, and a transfer is 0 to %u bytes; "
                    "split it",
                    given, wanted, UINT32_MAX);
    case ISOMEM_ACL_RULE_TENSOR:
        error_fatal(call, "elem_size is %lld elements, but a tensor holds only %lld", given,
                    wanted);
    case ISOMEM_ACL_RULE_CQE: error_fatal(call, "the config's cqe is %lld; give 0 or 1", given);
    case ISOMEM_ACL_RULE_SE:
        error_fatal(call, "the config's se is %lld; it is reserved, so give 0", given);
    case ISOMEM_ACL_RULE_FENCE: error_fatal(call, "the config's fence is %lld; give 0 or 1", given);
    case ISOMEM_ACL_RULE_ODR:
        error_fatal(call, "the config's odr is %lld; give 0 to %lld", given, wanted);
    case ISOMEM_ACL_RULE_ATOMIC_CQE:
        error_fatal(call, "the config's cqe is 0; an atomic needs cqe 1");
    default: refuse_batch(rule, given, wanted, call);
    }
}
