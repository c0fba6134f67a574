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
    const char *need = network_need_for_ucx(&settings, false);
    printf("  ROCE         between machines, %s%s\n", need ? "through UCX, as " : "on TCP sockets",
           need ?: "");
    if (wire_ucx_open(&(struct wire_plan){.settings = &settings}, &operations, &wire)) {
        printf("               no UCX: %s\n", error_text());
    } else {
        operations->describe(wire, text);
        printf("               %s\n", text);
        struct rdma_device *device = operations->rdma->hold(wire);
        const char *why_not = *device->why_not ? device->why_not
                              : need           ? NULL
                                               : "UCX is not in use";
        printf("               puts and gets go by %s%s\n", why_not ? "messages: " : "RDMA",
               why_not ?: "");
        operations->rdma->release(device);
        operations->close(wire);
    }
    printf("\nLaunchers:\n  oshrun, by hand, and a unique id\n");
    if (plugin_load("pmix"))
        printf("  mpirun and srun, through PMIx\n");
    else
        printf("  not mpirun or srun: %s\n", error_text());
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "--help"))
        return fputs(usage, stdout) < 0;
    bool brief = argc == 2 && !strcmp(argv[1], "--version");
    if (argc > 1 && !brief) {
        fprintf(stderr, "oshinfo: unknown argument '%s'\n%s", argv[argc - 1], usage);
        return 2;
    }
    printf("isomem " ISOMEM_VERSION ", OpenSHMEM 1.6\n");
    if (brief)
        return EXIT_SUCCESS;

    static const char *const vectors[] = {"128-bit vectors", "AVX2", "AVX-512"};
    printf("\nEngines:\n"
           "  MTE          the caller copies, through shared memory\n"
           "  SDMA, UDMA   queue pairs, run by an engine thread where a core is spare\n"
           "  Reductions   %s\n",
           vectors[cpu_vector_level()]);

    print_network();

    printf("\nSettings:\n");
    settings_print(stdout);
    fflush(stdout);
    settings_warn_unknown("oshinfo");
    struct settings settings;
    return error_report("oshinfo", settings_load(&settings)) ? EXIT_FAILURE : EXIT_SUCCESS;
}
