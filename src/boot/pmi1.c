/* PMI-1 has one space of keys for the whole job, and its values are short words. So a key of ours
 * holds the PE's number, and a value travels in hexadecimal, in numbered pieces. */
#include "boot/pmi1.h"

#include "base/error.h"
#include "boot/notice.h"
#include "boot/pmi1_connection.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Slurm and MPICH take lines of 1,024 bytes, which also hold the key and the name of its space. */
#define PIECE_MOST 300
#define NAME_MOST 256
/* This ends every piece but the last. */
#define MORE '+'

static struct {
    int pe, npes;
    char space[NAME_MOST + 1];
    size_t key_most, piece_most;
    int *machines; /* by PE; NULL if the launcher does not tell */
} pmi1;

static const char *fault_of(int status) { return status ? error_text() : NULL; }

bool pmi1_is_announced(void)
{
    return pmi1_named_socket() >= 0 && settings_variable_int("PMI_RANK", 0, -1) >= 0 &&
           settings_variable_int("PMI_SIZE", 2, 0);
}

bool pmi1_is_offered(void) { return pmi1_is_announced() && pmi1_find_socket() >= 0; }

/* Reads a number that `after` follows. */
static bool number_parse(const char **text, char after, long *number)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *number = strtol(*text, &end, 10);
    *text = end + (*end == after);
    return *end == after && *number <= JOB_PES_MAX;
}

/* "(vector,(0,2,4),(2,1,1))" puts four PEs on each of the machines 0 and 1, and one on machine 2.
 * The pattern repeats for any further PEs. */
bool pmi1_parse_mapping(const char *text, int npes, int *machines)
{
    if (strncmp(text, "(vector", strlen("(vector")) != 0)
        return false;
    int placed = 0;
    for (text += strlen("(vector"); !strncmp(text, ",(", 2);) {
        long first, count, each;
        text += 2;
        if (!number_parse(&text, ',', &first) || !number_parse(&text, ',', &count) ||
            !number_parse(&text, ')', &each))
            return false;
        for (long i = 0; i < count * each && placed < npes; i++)
            machines[placed++] = (int)(first + i / each);
    }
    for (int pe = placed; placed && pe < npes; pe++)
        machines[pe] = machines[pe - placed];
    return placed && *text == ')';
}

/* Sets `value` to NULL if the key has none. Otherwise it points into `answer`. */
static int word_get(const char *key, char answer[PMI1_LINE_MAX], const char **value, size_t *length)
{
    int status = pmi1_request(answer, "get_result", "cmd=get kvsname=%s key=%s\n", pmi1.space, key);
    *value = !status && pmi1_succeeded(answer) ? pmi1_field(answer, "value", length) : NULL;
    return status;
}

static size_t size_in(const char *answer, const char *name)
{
    const char *value = pmi1_field(answer, name, &(size_t){0});
    return value && isdigit((unsigned char)*value) ? strtoul(value, NULL, 10) : 0;
}

static int learn_space(void)
{
    char answer[PMI1_LINE_MAX];
    int status = pmi1_request(answer, "maxes", "cmd=get_maxes\n");
    if (status)
        return status;
    /* Both limits count a zero byte. */
    size_t value_most = size_in(answer, "vallen_max"), length = 0;
    pmi1.key_most = size_in(answer, "keylen_max");
    pmi1.piece_most = value_most > 2 ? size_min((value_most - 2) / 2, PIECE_MOST) : 0;
    if ((status = pmi1_request(answer, "my_kvsname", "cmd=get_my_kvsname\n")))
        return status;
    const char *name = pmi1_field(answer, "kvsname", &length);
    if (!name || length > NAME_MOST || !pmi1.piece_most)
        return error_set(EPROTO, "the launcher's PMI-1 has no room for values; start with PMIx or "
                                 "oshrun");
    memcpy(pmi1.space, name, length);
    return 0;
}

static int learn_machines(int *local_pes)
{
    char answer[PMI1_LINE_MAX];
    const char *mapping;
    int status = word_get("PMI_process_mapping", answer, &mapping, &(size_t){0});
    int *machines = error_calloc((size_t)pmi1.npes, sizeof *machines, "init");
    if (mapping && pmi1_parse_mapping(mapping, pmi1.npes, machines))
        pmi1.machines = machines;
    else
        free(machines);
    *local_pes = 0;
    for (int pe = 0; pmi1.machines && pe < pmi1.npes; pe++)
        *local_pes += pmi1.machines[pe] == pmi1.machines[pmi1.pe];
    return status;
}

static const char *pmi1_open(int64_t timeout, int *pe, int *npes, int *local_pes)
{
    static bool tried;
    *pe = pmi1.pe = settings_variable_int("PMI_RANK", 0, 0);
    *npes = pmi1.npes = settings_variable_int("PMI_SIZE", 1, 1);
    if (*pe >= *npes || *npes > JOB_PES_MAX)
        return fault_of(error_set(EINVAL, "PMI_RANK is %d and PMI_SIZE %d; a job has 1 to %d PEs",
                                  *pe, *npes, JOB_PES_MAX));
    int socket = pmi1_find_socket();
    if (tried)
        return "an earlier init could not use the launcher's PMI-1; start the job again";
    if (socket < 0)
        return fault_of(error_set(
            EBADF,
            "the launcher's socket, PMI_FD=%d, is closed. Call init before MPI_Finalize, and let "
            "a wrapper keep the descriptor, as Python's subprocess does with close_fds=False. To "
            "run as a job of one PE, set ISOMEM_RUN_ALONE=on",
            pmi1_named_socket()));
    tried = true;
    int status = pmi1_connect(socket, timeout);
    if (!status && !(status = learn_space()))
        status = learn_machines(local_pes);
    return fault_of(status);
}

static const char *pmi1_host(int pe, char name[HOST_TEXT_MAX])
{
    *name = '\0';
    if (pmi1.machines)
        snprintf(name, HOST_TEXT_MAX, "%d", pmi1.machines[pe]);
    return NULL;
}

struct piece_key {
    char text[PMI_KEY_MAX + 24];
};

static struct piece_key piece_key(const char *key, int pe, int piece)
{
    struct piece_key result;
    snprintf(result.text, sizeof result.text, "%s.%d.%d", key, pe, piece);
    for (char *at = result.text; (at = strpbrk(at, " \t\n="));)
        *at = '_';
    return result;
}

static const char *pmi1_was_put(const char *key, bool *found)
{
    char answer[PMI1_LINE_MAX];
    const char *value;
    size_t length;
    int status = word_get(piece_key(key, pmi1.pe, 0).text, answer, &value, &length);
    *found = value && length;
    return fault_of(status);
}

static int piece_put(const char *key, const uint8_t *value, size_t bytes, bool is_last)
{
    char word[2 * PIECE_MOST + 2] = "", answer[PMI1_LINE_MAX];
    if (strlen(key) >= pmi1.key_most)
        return error_set(EMSGSIZE,
                         "the launcher's PMI-1 takes keys of under %zu bytes, and '%s' is longer; "
                         "start with PMIx or oshrun",
                         pmi1.key_most, key);
    for (size_t i = 0; i < bytes; i++)
        snprintf(word + 2 * i, 3, "%02x", value[i]);
    word[2 * bytes] = is_last ? '\0' : MORE;
    int status = pmi1_request(answer, "put_result", "cmd=put kvsname=%s key=%s value=%s\n",
                              pmi1.space, key, word);
    if (!status && !pmi1_succeeded(answer))
        return error_set(ECOMM, "the launcher refused to store '%s' (%.*s); start with PMIx", key,
                         (int)size_min(strcspn(answer, "\n"), 200), answer);
    return status;
}

static const char *pmi1_put(const char *key, const void *value, size_t bytes)
{
    int status = 0, piece = 0;
    for (size_t done = 0, part; !status && done < bytes; done += part) {
        part = size_min(bytes - done, pmi1.piece_most);
        status = piece_put(piece_key(key, pmi1.pe, piece++).text, (const uint8_t *)value + done,
                           part, done + part == bytes);
    }
    return fault_of(status);
}

/* Adds a piece to the `*bytes` that `value` holds. Returns false if it is not one of ours. */
static bool piece_decode(const char *word, size_t length, uint8_t *value, size_t *bytes)
{
    if (!length || length % 2 || *bytes + length / 2 > NOTICE_BODY_MAX ||
        strspn(word, "0123456789abcdef") != length)
        return false;
    for (size_t i = 0; i < length; i += 2)
        value[(*bytes)++] = (uint8_t)strtoul((char[]){word[i], word[i + 1], '\0'}, NULL, 16);
    return true;
}

static const char *pmi1_get(int pe, const char *key, void **value, size_t *bytes)
{
    uint8_t whole[NOTICE_BODY_MAX];
    size_t used = 0, length;
    for (int piece = 0, more = true; more; piece++) {
        char answer[PMI1_LINE_MAX];
        const char *word;
        int status = word_get(piece_key(key, pe, piece).text, answer, &word, &length);
        if (status)
            return fault_of(status);
        more = word && length && word[length - 1] == MORE;
        if (!word || !piece_decode(word, length - (size_t)more, whole, &used))
            return fault_of(error_set(
                ENOENT, "the launcher has no '%s' of PE %d; all PEs must run the same programs",
                key, pe));
    }
    *value = memcpy(error_calloc(used, 1, "init"), whole, used);
    *bytes = used;
    return NULL;
}

static const char *pmi1_begin_fence(void) { return fault_of(pmi1_begin_barrier()); }
static const char *pmi1_test_fence(bool *done) { return fault_of(pmi1_test_barrier(done)); }

static void pmi1_close(enum pmi_leaving why)
{
    enum pmi1_mpi mpi = pmi1_mpi_state();
    /* Others may wait for this rank in MPI, and only the launcher can end them. */
    if (why == PMI_LEAVES_ALONE && mpi == PMI1_MPI_RUNNING)
        return;
    /* MPI's keys would stand in the way of the next program that uses it. */
    if (why == PMI_LEAVES_FAILED || mpi != PMI1_MPI_UNUSED || !pmi1_pass_on())
        pmi1_finalize();
}

const struct pmi_ops pmi1_ops = {pmi1_open,        pmi1_host,       pmi1_was_put, pmi1_put,
                                 pmi1_begin_fence, pmi1_test_fence, pmi1_get,     pmi1_close};
