#include "runtime/rendezvous.h"

#include "base/system.h"
#include "boot/cluster.h"
#include "boot/launcher_env.h"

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

int runtime_make_id(void *out)
{
    struct settings settings;
    struct address address;
    struct unique_id id = {.magic = ID_MAGIC};
    int status = settings_load(&settings);
    if (status)
        return status;
    if (!*settings.session) {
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
    rendezvous->meeting.address = memcpy(rendezvous->texts.address, id.address, sizeof id.address);
    rendezvous->meeting.key = memcpy(rendezvous->texts.key, id.key, sizeof id.key);
    return 0;
}

struct meeting rendezvous_from_settings(const struct settings *settings)
{
    bool hosted = !strncmp(settings->address, "unix://", strlen("unix://"));
    return (struct meeting){.pe = settings->pe,
                            .npes = settings->npes,
                            .address = settings->address,
                            .key = hosted ? "" : settings->job_key,
                            .hosted = hosted,
                            .one_stream = hosted,
                            .timeout = settings->init_timeout,
                            .link_timeout = settings->link_timeout};
}

static int rendezvous_from_environment(struct rendezvous *rendezvous, bool run_alone)
{
    struct meeting *meeting = &rendezvous->meeting;
    int status = 0;
    if (meeting->pe < 0 && !run_alone)
        status = getenv("PMIX_RANK") ? cluster_find(meeting) : launcher_env_check();
    if (status)
        return status;
    if (!*meeting->address && meeting->pe <= 0 && meeting->npes <= 1) {
        meeting->pe = 0;
        meeting->npes = 1;
    } else if (!*meeting->address || meeting->pe < 0 || meeting->npes < 0) {
        return error_set(EINVAL,
                         "%s is not set; a PE started by hand needs ISOMEM_ADDRESS, "
                         "ISOMEM_PE and ISOMEM_NPES",
                         !*meeting->address ? "ISOMEM_ADDRESS"
                         : meeting->pe < 0  ? "ISOMEM_PE"
                                            : "ISOMEM_NPES");
    }
    return 0;
}

int rendezvous_find(struct rendezvous *rendezvous, const struct runtime_plan *plan,
                    const struct settings *settings)
{
    struct meeting *meeting = &rendezvous->meeting;
    *meeting = rendezvous_from_settings(settings);
    meeting->timeout = plan->timeout ? plan->timeout : meeting->timeout;
    meeting->link_timeout = plan->link_timeout ? plan->link_timeout : meeting->link_timeout;
    int status = 0;
    if (plan->id || (plan->address && *plan->address)) {
        meeting->pe = plan->pe;
        meeting->npes = plan->npes;
        meeting->address = plan->address;
        meeting->key = settings->job_key;
        meeting->hosted = meeting->one_stream = false;
        status = plan->id ? rendezvous_from_id(rendezvous, plan->id) : 0;
    } else if (!(status = rendezvous_from_environment(rendezvous, settings->run_alone)) &&
               plan->npes && (plan->npes != meeting->npes || plan->pe != meeting->pe)) {
        return error_set(EINVAL,
                         "no address is given for PE %d of %d, and this process was started "
                         "as PE %d of %d; give tcp://HOST:PORT",
                         plan->pe, plan->npes, meeting->pe, meeting->npes);
    }
    if (!status && (meeting->npes < 1 || meeting->npes > JOB_PES_MAX))
        return error_set(EINVAL, "%d PEs is out of range; a job has 1 to %d", meeting->npes,
                         JOB_PES_MAX);
    if (!status && (meeting->pe < 0 || meeting->pe >= meeting->npes))
        return error_set(EINVAL, "PE %d is out of range; a job of %d has PEs 0 to %d", meeting->pe,
                         meeting->npes, meeting->npes - 1);
    return status;
}
