/* oshinfo: what this installation is and does on this machine. */
#include "base/error.h"
#include "base/plugin.h"
#include "base/settings.h"
#include "transport/network.h"
#include "transport/rdma_device.h"

#include <stdlib.h>
#include <string.h>

static const char usage[] = "Usage: oshinfo [--version | --help]\n"
                            "Prints isomem's version, its engines, and every setting.\n";

static void print_network(void)
{
    const struct wire_operations *operations;
    struct wire *wire;
    char text[WIRE_TEXT_MAX];
    struct settings settings;
    settings_load(&settings); /* main() reports a bad one */
    const char *why_not = network_why_not_ucx(&settings);
    struct wire_plan plan = {.kind =
                                 settings.network.kind == NETWORK_UCX ? WIRE_UCX : WIRE_UCX_RDMA,
                             .settings = &settings};
    if (why_not || wire_ucx_open(&plan, &operations, &wire)) {
        printf("  ROCE         between machines, on TCP sockets\n"
               "               puts and gets go by messages: %s\n",
               why_not ?: error_text());
    } else {
        operations->describe(wire, text);
        struct rdma_device *device = operations->rdma->hold(wire);
        printf("  ROCE         between machines, through %s\n"
               "               puts and gets go by %s%s\n",
               text, *device->why_not ? "messages: " : "RDMA", device->why_not);
        operations->rdma->release(device);
        operations->close(wire);
    }
    printf("\nLaunchers:\n  oshrun, by hand, and a unique id\n"
           "  MPICH's and Intel's mpiexec, Flux and srun --mpi=pmi2, through PMI-1\n");
    if (plugin_load("pmix"))
        printf("  Open MPI's mpirun and srun --mpi=pmix, through PMIx\n");
    else
        printf("  not Open MPI's mpirun or srun --mpi=pmix: %s\n", error_text());
}

/* Returns the exit status. */
static int finish_output(void)
{
    if (!fflush(stdout) && !ferror(stdout))
        return EXIT_SUCCESS;
    perror("oshinfo: cannot write to standard output");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "--help")) {
        fputs(usage, stdout);
        return finish_output();
    }
    bool brief = argc == 2 && !strcmp(argv[1], "--version");
    if (argc > 1 && !brief) {
        fprintf(stderr, "oshinfo: unknown argument '%s'\n%s", argv[argc - 1], usage);
        return 2;
    }
    printf("isomem " ISOMEM_VERSION ", OpenSHMEM 1.6\n");
    if (brief)
        return finish_output();

    static const char *const vectors[] = {"128-bit vectors", "AVX2", "AVX-512"};
    printf("\nEngines:\n"
           "  MTE          the caller copies, through shared memory\n"
           "  SDMA, UDMA   queue pairs, run by an engine thread where a core is spare\n"
           "  Reductions   %s\n",
           vectors[cpu_vector_level()]);

    print_network();

    printf("\nSettings:\n");
    settings_print(stdout);
    int status = finish_output();
    settings_warn_unknown("oshinfo");
    struct settings settings;
    return error_report("oshinfo", settings_load(&settings)) ? EXIT_FAILURE : status;
}
