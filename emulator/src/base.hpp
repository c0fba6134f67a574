/* Settings, messages and errors, for all of the emulator. */
#pragma once

#include <cstdint>
#include <cstring>
#include <cuda_runtime_api.h>
#include <memory>
#include <string>
#include <vector>

namespace emulator
{
struct settings {
    bool check, lazy_loading, peer_access, peer_atomics, peers_hidden;
    uint64_t seed;
    unsigned gpus, processors, connections, patience;
};

const settings &config();
extern int this_pe;

/* Thrown by a call that CUDA would refuse, and by a kernel that faults. */
struct error {
    cudaError_t code;
    std::string text;
};

std::string format(const char *pattern, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void fail(cudaError_t code, const char *pattern, ...)
    __attribute__((format(printf, 2, 3)));
void say(const std::string &text);
[[noreturn]] void die(const std::string &text);
int64_t nanoseconds();

/* Messages name the program's lines, and pass over those of isomem and of the system. */
bool is_library_file(const std::string &path);

template <class To, class From> To bit_cast(From from)
{
    To to{};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

inline uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 32;
}

/* For the schedule. It follows the seed, and only the GPU's thread uses it. */
unsigned random_below(unsigned limit);
} // namespace emulator
