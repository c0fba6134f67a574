#include "base.hpp"

#include <cstdarg>
#include <ctime>
#include <unistd.h>

namespace emulator
{
int this_pe;

static std::string text_of(const char *name) { return getenv(name) ? getenv(name) : ""; }

static unsigned number_of(const char *name, unsigned least, unsigned most, unsigned fallback)
{
    std::string text = text_of(name);
    char *end;
    unsigned long value = strtoul(text.c_str(), &end, 10);
    if (!text.empty() && (*end || value < least || value > most))
        die(format("%s is \"%s\"; give a number from %u to %u", name, text.c_str(), least, most));
    return text.empty() ? fallback : unsigned(value);
}

static settings read_settings()
{
    settings all{};
    this_pe = int(strtol(text_of("ISOMEM_PE").c_str(), nullptr, 10));
    for (const char *word : {"on", "1", "yes", "true"})
        all.check |= !strcasecmp(text_of("ISOMEM_CHECK").c_str(), word);
    all.seed = strtoull(text_of("ISOMEM_CHECK_SEED").c_str(), nullptr, 10) ?: 1;
    all.lazy_loading = text_of("CUDA_MODULE_LOADING") != "EAGER";
    all.connections = number_of("CUDA_DEVICE_MAX_CONNECTIONS", 1, 32, 8);
    all.gpus = number_of("EMULATED_GPU_COUNT", 0, 64, 8);
    all.processors = number_of("EMULATED_GPU_PROCESSORS", 1, 132, 4);
    all.patience = number_of("EMULATED_GPU_PATIENCE", 0, 1000000, 20);
    std::string link = text_of("EMULATED_GPU_LINK");
    all.peer_atomics = link.empty() || link == "nvlink";
    all.peer_access = all.peer_atomics || link == "pcie";
    all.peers_hidden = link == "hidden";
    if (!all.peer_access && !all.peers_hidden && link != "none")
        die("EMULATED_GPU_LINK is \"" + link + "\"; give nvlink, pcie, none or hidden");
    return all;
}

const settings &config()
{
    static const settings all = read_settings();
    return all;
}

static std::string format_list(const char *pattern, va_list values)
{
    char text[2048];
    vsnprintf(text, sizeof text, pattern, values);
    return text;
}

std::string format(const char *pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    std::string text = format_list(pattern, values);
    va_end(values);
    return text;
}

void fail(cudaError_t code, const char *pattern, ...)
{
    va_list values;
    va_start(values, pattern);
    std::string text = format_list(pattern, values);
    va_end(values);
    throw error{code, text};
}

void say(const std::string &text)
{
    fprintf(stderr, "isomem: PE %d: emulated GPU: %s\n", this_pe, text.c_str());
}

void die(const std::string &text)
{
    say(text);
    if (!ftrylockfile(stdout))
        fflush(stdout);
    _exit(EXIT_FAILURE);
}

int64_t nanoseconds()
{
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

bool is_library_file(const std::string &path)
{
    for (const char *part : {"include/isomem/", "include/shmem", "include/aclshmem", "/usr/lib/",
                             "/usr/include/", "/include/c++/", "emulator/include/", "cuda/step.cu"})
        if (path.find(part) != std::string::npos)
            return true;
    return false;
}

unsigned random_below(unsigned limit)
{
    static uint64_t state = mix(config().seed * 1000 + uint64_t(this_pe));
    return unsigned(mix(++state) % limit);
}
} // namespace emulator
