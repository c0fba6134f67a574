#include "boot/claim.h"

#include "base/hash.h"
#include "base/settings.h"
#include "boot/launcher_env.h"
#include "boot/pmi1.h"
#include "boot/pmi1_connection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define VARIABLE "ISOMEM_CLAIMS"

/* The variable holds one of these for each claim, as "PID:HASH," in hexadecimal. */
struct owner {
    pid_t pid; /* 0 if there is none */
    uint64_t hash;
};

static struct owner owner_of(enum claim_kind claim)
{
    struct owner owner = {0};
    char *at = getenv(VARIABLE);
    for (enum claim_kind i = 0; at && i <= claim; i++) {
        owner.pid = (pid_t)strtol(at, &at, 16);
        owner.hash = *at == ':' ? strtoull(at + 1, &at, 16) : 0;
        at += *at == ',';
    }
    return owner;
}

/* 0 if the variables are not set. */
static uint64_t hash_of(enum claim_kind claim)
{
    struct stat socket = {0};
    switch (claim) {
    case CLAIM_SETTINGS:
        return settings_hash_variable(
            settings_hash_variable(settings_hash_variable(0, "ISOMEM_PE"), "ISOMEM_NPES"),
            "ISOMEM_ADDRESS");
    case CLAIM_PMIX:
        return settings_hash_variable(settings_hash_variable(0, "PMIX_RANK"), "PMIX_NAMESPACE");
    case CLAIM_PMI1:
        /* Two launchers may well choose the same numbers, but never the same socket. */
        fstat(pmi1_named_socket(), &socket);
        return pmi1_is_announced() ? hash_add(0, &socket.st_ino, sizeof socket.st_ino) : 0;
    default: return launcher_env_hash();
    }
}

bool claim_is_inherited(enum claim_kind claim)
{
    struct owner owner = owner_of(claim);
    if (!owner.pid || owner.pid == getpid())
        return false;
    return owner.hash == hash_of(claim) ||
           (claim == CLAIM_PMI1 && !pmi1_is_launchers_socket(pmi1_named_socket()));
}

void claim_all(void)
{
    char text[CLAIMS * sizeof "ffffffff:ffffffffffffffff,"] = "";
    bool changed = false;
    for (enum claim_kind claim = 0; claim < CLAIMS; claim++) {
        struct owner owner = owner_of(claim), ours = {getpid(), hash_of(claim)};
        if (ours.hash && !claim_is_inherited(claim)) {
            changed |= owner.pid != ours.pid || owner.hash != ours.hash;
            owner = ours;
        }
        snprintf(strchr(text, '\0'), sizeof text - strlen(text), "%x:%" PRIx64 ",",
                 (unsigned)owner.pid, owner.hash);
    }
    if (changed)
        settings_export(VARIABLE, "%s", text);
}
