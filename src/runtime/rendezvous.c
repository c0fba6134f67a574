#include "runtime/rendezvous.h"

#include "base/system.h"
#include "boot/claim.h"
#include "boot/launcher_env.h"
#include "boot/notice.h"
#include "boot/pmi1.h"

#include <errno.h>
#include <stdlib.h>

#define ID_MAGIC "isomem1"

struct unique_id {
    char magic[8];
    uint64_t machine; /* 0 if the address serves other machines too */
    char key[SECRET_TEXT_MAX];
    char address[ADDRESS_TEXT_MAX];
};

_Static_assert(sizeof(struct unique_id) <= UNIQUE_ID_BYTES, "the public type must hold an id");

int runtime_make_id(void *out, const char *where)
{
    struct settings settings;
    struct address address;
    struct unique_id id = {.magic = ID_MAGIC};
    int status = settings_load(&settings);
    if (status)
        return status;
    if (where) {
        if ((status = address_parse(&address, where)))
            return status;
    } else if (!*settings.session) {
        address_random(&address);
        id.machine = system_machine_id();
    } else if ((status = address_parse(&address, settings.session))) {
        return error_set(-status, "SHMEM_UID_SESSION_ID: %s", error_text());
    }
    secret_make_text(id.key);
    memcpy(id.address, address.text, sizeof id.address);
    memset(out, 0, UNIQUE_ID_BYTES);
    memcpy(out, &id, sizeof id);
    return 0;
}

static int rendezvous_from_id(struct rendezvous *rendezvous, const void *bytes)
{
    struct unique_id id;
    memcpy(&id, bytes, sizeof id);
    if (memcmp(id.magic, ID_MAGIC, sizeof id.magic) != 0 || id.key[sizeof id.key - 1] ||
        id.address[sizeof id.address - 1])
        return error_set(EINVAL,
                         "the unique id is not one; make it in one process, and copy all "
                         "its %d bytes to the others",
                         UNIQUE_ID_BYTES);
    if (id.machine && id.machine != system_machine_id())
        return error_set(EHOSTUNREACH,
                         "the unique id serves only the machine that made it; set "
                         "SHMEM_UID_SESSION_ID=HOST:PORT there, naming PE 0's machine");
    rendezvous->bootstrap.address =
        memcpy(rendezvous->texts.address, id.address, sizeof id.address);
    rendezvous->bootstrap.key = memcpy(rendezvous->texts.key, id.key, sizeof id.key);
    return 0;
}

struct bootstrap_plan rendezvous_from_settings(const struct settings *settings)
{
    bool is_child = claim_is_inherited(CLAIM_SETTINGS);
    bool hosted = !is_child && !strncmp(settings->address, "unix://", strlen("unix://"));
    return (struct bootstrap_plan){.pe = is_child ? -1 : settings->pe,
                                   .npes = is_child ? -1 : settings->npes,
                                   .address = is_child ? "" : settings->address,
                                   .key = hosted ? "" : settings->job_key,
                                   .hosted = hosted,
                                   .one_stream = hosted,
                                   .timeout = settings->init_timeout,
                                   .link_timeout = settings->link_timeout,
                                   .network = settings->network,
                                   .ports = settings->ports};
}

void rendezvous_outlive_pes(void)
{
    struct settings settings;
    settings_load(&settings);
    struct bootstrap_plan launcher = rendezvous_from_settings(&settings);
    bootstrap_outlive_pes(&launcher);
}

/* An open PMI-1 socket comes first. One launcher may have started the other, and mpirun closes the
 * socket of an outer one, while PMIx's variables are always passed on. */
static int rendezvous_from_launcher(struct bootstrap_plan *bootstrap)
{
    bool has_pmi1 = pmi1_is_announced() && !claim_is_inherited(CLAIM_PMI1);
    bool has_pmix = getenv("PMIX_RANK") && !claim_is_inherited(CLAIM_PMIX);
    if (pmi_is_used() || has_pmi1 || has_pmix)
        return pmi_find(bootstrap, has_pmi1 && (!has_pmix || pmi1_is_offered()) ? PMI_KIND_PMI1
                                                                                : PMI_KIND_PMIX);
    return claim_is_inherited(CLAIM_OTHERS) ? 0 : launcher_env_check();
}

static bool is_child_of_pe(void)
{
    bool inherited = false;
    for (enum claim_kind claim = 0; claim < CLAIMS; claim++)
        inherited |= claim_is_inherited(claim);
    return inherited;
}

static int rendezvous_from_environment(struct rendezvous *rendezvous, struct settings *settings)
{
    struct bootstrap_plan *bootstrap = &rendezvous->bootstrap;
    int status = 0;
    if (bootstrap->pe < 0 && !settings->run_alone)
        status = rendezvous_from_launcher(bootstrap);
    if (status || bootstrap->by_pmi)
        return status;
    if (!*bootstrap->address && bootstrap->pe <= 0 && bootstrap->npes <= 1) {
        bootstrap->pe = 0;
        bootstrap->npes = 1;
        /* It would write over its parent's files. */
        if (is_child_of_pe()) {
            *settings->trace = *settings->profile_html = '\0';
            settings->profile = false;
        }
    } else if (!*bootstrap->address || bootstrap->pe < 0 || bootstrap->npes < 0) {
        return error_set(EINVAL,
                         "%s is not set; a PE started by hand needs ISOMEM_ADDRESS, "
                         "ISOMEM_PE and ISOMEM_NPES",
                         !*bootstrap->address ? "ISOMEM_ADDRESS"
                         : bootstrap->pe < 0  ? "ISOMEM_PE"
                                              : "ISOMEM_NPES");
    }
    return 0;
}

int rendezvous_find(struct rendezvous *rendezvous, const struct runtime_plan *plan,
                    struct settings *settings)
{
    struct bootstrap_plan *bootstrap = &rendezvous->bootstrap;
    *bootstrap = rendezvous_from_settings(settings);
    bootstrap->timeout = plan->timeout ? plan->timeout : bootstrap->timeout;
    bootstrap->link_timeout = plan->link_timeout ? plan->link_timeout : bootstrap->link_timeout;
    bootstrap->returns_errors = plan->returns_errors;
    bootstrap->wait_timeout = plan->wait_timeout;
    int status = 0;
    if (plan->id || (plan->address && *plan->address)) {
        bootstrap->pe = plan->pe;
        bootstrap->npes = plan->npes;
        bootstrap->address = plan->address;
        bootstrap->key = settings->job_key;
        bootstrap->hosted = bootstrap->one_stream = false;
        status = plan->id ? rendezvous_from_id(rendezvous, plan->id) : 0;
    } else if (!(status = rendezvous_from_environment(rendezvous, settings)) && plan->npes &&
               (plan->npes != bootstrap->npes || plan->pe != bootstrap->pe)) {
        return error_set(EINVAL,
                         "no address is given for PE %d of %d, and this process was started "
                         "as PE %d of %d; give tcp://HOST:PORT",
                         plan->pe, plan->npes, bootstrap->pe, bootstrap->npes);
    }
    if (!status && (bootstrap->npes < 1 || bootstrap->npes > JOB_PES_MAX))
        return error_set(EINVAL, "%d PEs is out of range; a job has 1 to %d", bootstrap->npes,
                         JOB_PES_MAX);
    if (!status && (bootstrap->pe < 0 || bootstrap->pe >= bootstrap->npes))
        return error_set(EINVAL, "PE %d is out of range; a job of %d has PEs 0 to %d",
                         bootstrap->pe, bootstrap->npes, bootstrap->npes - 1);
    if (!status)
        claim_all();
    return status;
}
