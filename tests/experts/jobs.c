/* What the experts' calls cost in memory and traffic, and what they say of mistakes. */
#include "team/team.h"

#include "../job/jobs.h"

#include <isomem/moe.h>
#include <signal.h>

static shmemx_moe_t layer_of(shmem_team_t team, int experts)
{
    shmemx_moe_t moe;
    CHECK(!shmemx_moe_create(team, &(shmemx_moe_attr_t){.experts = experts}, &moe));
    return moe;
}

static shmemx_rows_t rows_of(size_t count, size_t hidden)
{
    return (shmemx_rows_t){calloc(count + 1, 2 * hidden), count, hidden,
                           .type = SHMEMX_ROW_BFLOAT16};
}

/* ---- Memory and traffic ---- */

/* The most pages that the process has had. Those that it shares count in each PE that used them. */
static size_t peak_bytes(void)
{
    char line[256];
    size_t kib = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, "VmHWM:", 6))
            kib = strtoul(line + 6, NULL, 10);
    if (file)
        fclose(file);
    return kib * KIB;
}

SCENARIO(all_to_one)
{
    enum { TOKENS = 8192, HIDDEN = 2048 };
    static int64_t experts[TOKENS];
    static size_t grown, total;
    shmem_init();
    shmemx_moe_t moe = layer_of(SHMEM_TEAM_WORLD, 64);
    shmemx_rows_t tokens = rows_of(TOKENS, HIDDEN);
    memset(tokens.values, 1, (size_t)TOKENS * HIDDEN * 2);
    size_t before = peak_bytes(), npes = (size_t)shmem_n_pes(), needed = npes * TOKENS * HIDDEN * 2;
    shmemx_routing_t routing;
    CHECK(!shmemx_moe_route(moe, experts, NULL, TOKENS, 1, &routing, NULL));
    CHECK_EQUAL(routing->rows, shmem_my_pe() ? 0 : npes * TOKENS);
    shmemx_rows_t rows = rows_of(routing->rows, HIDDEN);
    CHECK(!shmemx_moe_dispatch(routing, &rows, &tokens, NULL));
    CHECK(!shmemx_moe_combine(routing, &tokens, &rows, routing->weights, NULL, NULL));
    grown = peak_bytes() - before;
    shmem_size_sum_reduce(SHMEM_TEAM_WORLD, &total, &grown, 1);
    if (!shmem_my_pe())
        SAY("the rows need %zu KiB, and the job has grown by %zu\n", needed / KIB, total / KIB);
    /* The manual's fixed amount, and the messages between PE 0 and each other that may come early.
     */
    CHECK(total >= needed - MIB && total <= needed + npes * 8 * MIB + 2 * (npes - 1) * 4 * MIB);
    shmem_finalize();
}

LISTED_TEST(memory_follows_the_routing)
{
    SKIP_IF(*SANITIZE, "a sanitizer's own memory would count");
    SKIP_IF(!peak_bytes(), "this kernel does not tell a process's peak");
    const char *machines[] = {"ISOMEM_NODE_SIZE=4", "ISOMEM_NODE_SIZE=2", "ISOMEM_NODE_SIZE=1"};
    for (int i = 0; i < 3; i++) {
        struct process *job = job_run(4, "all_to_one", WORDS(machines[i]));
        print_message("%s: %s", machines[i], job->out);
        assert_clean(job);
    }
}

/* Each token chooses an expert on each of 6 PEs, which lie on 2 machines. */
SCENARIO(crossings)
{
    enum { TOKENS = 100, HIDDEN = 2048, PES = 6 };
    static int64_t experts[TOKENS * PES];
    for (int i = 0; i < TOKENS * PES; i++)
        experts[i] = i % PES;
    shmem_init();
    shmem_team_t team;
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, (int[]){0, 1, 2, 3, 4, 5}, PES, &team));
    shmemx_moe_t moe = layer_of(team, PES);
    shmemx_routing_t routing;
    CHECK(!shmemx_moe_route(moe, experts, NULL, TOKENS, PES, &routing, NULL));
    shmemx_rows_t tokens = rows_of(TOKENS, HIDDEN), rows = rows_of(routing->rows, HIDDEN);
    const uint64_t *far_bytes = &((struct team *)team)->received.far_bytes;
    uint64_t before = *far_bytes;
    CHECK(!shmemx_moe_dispatch(routing, &rows, &tokens, NULL));
    CHECK_EQUAL(*far_bytes - before, TOKENS * HIDDEN * 2);
    CHECK(!shmemx_moe_combine(routing, &tokens, &rows, NULL, NULL, NULL));
    CHECK_EQUAL(*far_bytes - before, 2 * TOKENS * HIDDEN * 2);
    free(tokens.values);
    free(rows.values);
    shmemx_routing_destroy(routing);
    shmemx_moe_destroy(moe);
    shmem_finalize();
}

LISTED_TEST(a_token_crosses_to_a_machine_once_and_returns_as_one_sum)
{
    assert_clean(job_run(6, "crossings", WORDS("ISOMEM_NODE_SIZE=3")));
}

/* Token t of a PE chooses the PEs t + 1 and t + 2 places on. Above 64 PEs, sets of them are tables.
 */
SCENARIO(wide)
{
    enum { TOKENS = 70, HIDDEN = 4 };
    static int64_t experts[TOKENS][2];
    static float tokens[TOKENS][HIDDEN], rows[2 * TOKENS][HIDDEN], sums[TOKENS][HIDDEN];
    shmem_init();
    for (int token = 0; token < TOKENS; token++) {
        for (int slot = 0; slot < 2; slot++)
            experts[token][slot] = (shmem_my_pe() + token + 1 + slot) % shmem_n_pes();
        tokens[token][3] = (float)(shmem_my_pe() * TOKENS + token);
    }
    shmemx_moe_t moe = layer_of(SHMEM_TEAM_WORLD, shmem_n_pes());
    shmemx_routing_t routing;
    CHECK(!shmemx_moe_route(moe, *experts, NULL, TOKENS, 2, &routing, NULL));
    shmemx_rows_t spread = {rows, (size_t)2 * TOKENS, .hidden = HIDDEN};
    CHECK(!shmemx_moe_dispatch(routing, &spread, &(shmemx_rows_t){tokens, TOKENS, .hidden = HIDDEN},
                               NULL));
    for (int row = 0; row < 2 * TOKENS; row++)
        rows[row][3] += (float)shmem_my_pe();
    CHECK(!shmemx_moe_combine(routing, &(shmemx_rows_t){sums, TOKENS, .hidden = HIDDEN}, &spread,
                              NULL, NULL, NULL));
    for (int token = 0; token < TOKENS; token++)
        CHECK(sums[token][3] ==
              2 * tokens[token][3] + (float)(experts[token][0] + experts[token][1]));
    shmemx_routing_destroy(routing);
    shmemx_moe_destroy(moe);
    shmem_finalize();
}

LISTED_TEST(a_team_may_have_more_pes_than_a_word_has_bits)
{
    SKIP_IF(*SANITIZE, "so many PEs start slowly under a sanitizer");
    assert_clean(job_run(66, "wide", WORDS("ISOMEM_NODE_SIZE=63")));
}

/* ---- Mistakes ---- */

static bool makes(const char *mistake)
{
    return shmem_my_pe() == 1 && setting_is("MISTAKE", mistake);
}

SCENARIO(mistaken)
{
    static int64_t experts[] = {0, 1, 2, 3, 1, 2};
    static float source[3][8], dest[64][8];
    shmem_init();
    experts[5] = makes("expert") ? 4 : makes("negative") ? -2 : 2;
    shmemx_moe_t moe = layer_of(SHMEM_TEAM_WORLD, makes("layer") ? 5 : 4);
    shmemx_routing_t first, second;
    shmemx_request_t request = NULL;
    if (setting_is("MISTAKE", "early") && !shmem_my_pe())
        compute_for_ever();
    shmemx_moe_route(moe, experts, NULL, 3, makes("top") ? 1 : 2, &first,
                     makes("early") ? &request : NULL);
    shmemx_moe_route(moe, experts, NULL, 3, 2, &second, makes("early") ? &request : NULL);
    shmemx_routing_t twins;
    shmemx_moe_route(layer_of(SHMEM_TEAM_WORLD, 4), experts, NULL, 3, 2, &twins,
                     makes("early") ? &request : NULL);
    size_t hidden = makes("hidden") ? 4 : 8;
    shmemx_rows_t tokens = {source, 3, hidden, .scales_per_row = makes("scales") ? 3 : 0},
                  rows = {makes("overlap") ? source : dest, makes("room") ? 1 : 64,
                          .hidden = hidden};
    if (makes("barrier"))
        shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL);
    if (makes("missing"))
        shmemx_team_recv(SHMEM_TEAM_WORLD, dest, 1, 0, 0, NULL, NULL);
    shmemx_moe_dispatch(makes("routing") ? second
                        : makes("twin")  ? twins
                        : makes("null")  ? NULL
                                         : first,
                        &rows, &tokens, NULL);
    tokens.type = makes("float8") ? SHMEMX_ROW_FLOAT8_E4M3 : tokens.type;
    shmemx_moe_combine(first, &tokens, &rows, makes("weights") ? *source : NULL, NULL, NULL);
    shmem_finalize();
}

LISTED_TEST(each_mistake_is_named)
{
    static const char *const cases[][3] = {
        {"expert", "PE 1: shmemx_moe_route", "token 2 chooses expert 4 in slot 1"},
        {"negative", "token 2 chooses expert -2", "experts 0 to 3"},
        {"layer", "is in shmemx_moe_route", "a layer whose attributes hash to"},
        {"top", "with top 1", "with top 2"},
        {"early", "the routing is not complete", "wait for the request"},
        {"hidden", "rows of 16 bytes", "rows of 32 bytes"},
        {"scales", "3 scales for each row of 8", "equal blocks"},
        {"overlap", "shmemx_moe_dispatch", "dest and source overlap"},
        {"room", "dest has 1 rows", "the routing needs"},
        {"missing", "shmemx_moe_dispatch", "deadlock"},
        {"routing", "routing number 0", "routing number 1"},
        {"twin", "routing number 0", "routing number 2"},
        {"barrier", "shmemx_team_barrier", "shmemx_moe_dispatch"},
        {"weights", "shmemx_moe_combine", "dest and weights overlap"},
        {"null", "shmemx_moe_dispatch", "the routing is a null pointer"},
        {"float8", "shmemx_moe_combine", "sums are float, half or bfloat16"}};
    /* Four PEs on four machines compare their calls in a way of their own. */
    for (size_t run = 0; run < 2 * (sizeof cases / sizeof *cases); run++) {
        size_t i = run / 2;
        struct process *job =
            job_run(run % 2 ? 4 : 2, "mistaken",
                    WORDS(text_of("MISTAKE=%s", cases[i][0]), "ISOMEM_TEST_FLIP=32",
                          run % 4 == 2 ? "ISOMEM_NODE_SIZE=2" : "ISOMEM_NODE_SIZE=1"));
        assert_int_not_equal(job->status, 0);
        assert_contains(job->err, cases[i][1], cases[i][2]);
    }
}

SCENARIO(bad_layers)
{
    shmem_init();
    const shmemx_moe_attr_t attrs[] = {{.experts = 0},
                                       {2, .expert_pes = (int[]){0, 1}},
                                       {2, .layout = SHMEMX_MOE_FLAT, .alignment = 8},
                                       {2, .alignment = -1}};
    shmemx_moe_t moe;
    for (size_t i = 0; i < sizeof attrs / sizeof *attrs; i++)
        CHECK(shmemx_moe_create(SHMEM_TEAM_WORLD, &attrs[i], &moe) == -EINVAL && !moe);
    shmem_finalize();
}

LISTED_TEST(bad_attributes_are_refused_and_the_job_goes_on)
{
    struct process *job = job_run(1, "bad_layers", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "has 0 experts", "expert 1 is put on PE 1",
                    "flat rows have no groups", "the alignment is -1");
}

/* PE 2 dies between the route and the dispatch. The others go on with a new layer. */
SCENARIO(lost)
{
    static int64_t experts[] = {0, 1, 2};
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    shmemx_moe_t moe = layer_of(SHMEM_TEAM_WORLD, 3);
    shmemx_routing_t routing;
    shmemx_request_t request = NULL;
    CHECK(!shmemx_moe_route(moe, experts, NULL, 1, 3, &routing, NULL));
    shmemx_rows_t tokens = rows_of(1, 100000), rows = rows_of(routing->rows, 100000);
    shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL);
    if (shmem_my_pe() == 2)
        raise(SIGKILL);
    int status = shmemx_moe_dispatch(routing, &rows, &tokens, shmem_my_pe() ? &request : NULL);
    CHECK_EQUAL(shmemx_request_wait(&request, 0) ?: status, -ESRCH);
    CHECK(strstr(shmemx_instance_error_text(), "PE 2"));
    CHECK(!shmemx_instance_shrink());
    CHECK_EQUAL(shmemx_moe_dispatch(routing, &rows, &tokens, NULL), -ESTALE);
    shmemx_routing_destroy(routing);
    shmemx_moe_destroy(moe);
    moe = layer_of(SHMEM_TEAM_WORLD, 3);
    CHECK(!shmemx_moe_route(moe, experts, NULL, 1, 3, &routing, NULL));
    CHECK_EQUAL(routing->rows, shmem_my_pe() ? 2 : 4);
    shmemx_routing_destroy(routing);
    shmemx_moe_destroy(moe);
    free(tokens.values);
    free(rows.values);
    SAY("went on\n");
    shmem_finalize();
}

LISTED_TEST(a_lost_pe_is_named_and_the_others_go_on)
{
    assert_int_equal(count_text(job_run(3, "lost", NULL)->out, "went on"), 2);
    assert_int_equal(count_text(job_run(3, "lost", WORDS("ISOMEM_NODE_SIZE=1"))->out, "went on"),
                     2);
}
