/* Runs a kernel. Each block is a thread of the host, and its threads are coroutines that give way
 * only where they wait, in a shuffled order. So a missing synchronisation within a block shows. */
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

namespace
{
constexpr size_t stack_bytes = 64 << 10;

struct gate {
    unsigned arrived = 0, round = 0;
};

struct fiber {
    ucontext_t context;
    dim3 index;
    unsigned rank;
    const gate *behind;
    unsigned round;
    bool done;
    unsigned offered, votes; /* in a shuffle, and how many it has cast */
    char *stack;
};

struct block {
    sim::position position;
    const std::function<void()> *kernel;
    unsigned size;
    gate all{}, warps[32]{};
    ucontext_t scheduler{};
    fiber *fibers = nullptr, *running = nullptr;
    unsigned votes[3]{}; /* by round, so that one can be cleared while another is read */
    bool slept = false;
    pthread_t thread{};
};

thread_local block *current;

void give_way()
{
    if (current->running)
        swapcontext(&current->running->context, &current->scheduler);
}

void pass(gate &gate, unsigned count)
{
    if (count == 1)
        return;
    current->running->behind = &gate;
    current->running->round = gate.round;
    if (++gate.arrived == count)
        gate = {0, gate.round + 1};
    give_way();
}

void fiber_main()
{
    (*current->kernel)();
    current->running->done = true;
}

void prepare(fiber &fiber, unsigned rank, char *stack)
{
    dim3 threads = current->position.threads;
    fiber.index = {rank % threads.x, rank / threads.x % threads.y, rank / threads.x / threads.y};
    fiber.rank = rank;
    fiber.stack = stack;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {stack, 0, stack_bytes};
    fiber.context.uc_link = &current->scheduler;
    makecontext(&fiber.context, fiber_main, 0);
}

void schedule(std::vector<fiber *> &live)
{
    for (unsigned seed = 1, idle = 0; !live.empty();) {
        for (size_t i = live.size(); i > 1; i--)
            std::swap(live[i - 1], live[size_t(rand_r(&seed)) % i]);
        bool moved = false;
        for (fiber *next : live) {
            if (next->behind && next->behind->round == next->round)
                continue;
            moved = true;
            next->behind = nullptr;
            current->running = next;
            current->position.thread = next->index;
            swapcontext(&current->scheduler, &next->context);
        }
        if (!moved) {
            fprintf(stderr, "simulated GPU: only some threads came to a synchronisation\n");
            abort();
        }
        live.erase(std::remove_if(live.begin(), live.end(), [](fiber *f) { return f->done; }),
                   live.end());
        /* A block that only waits leaves the cores to those that it waits for. */
        idle = current->slept ? idle + 1 : 0;
        if (idle)
            usleep(std::min(20 * idle, 200U));
        current->slept = false;
    }
}

void *block_main(void *argument)
{
    current = static_cast<block *>(argument);
    /* Without coroutines where they are not needed, as sanitizers dislike them. */
    if (current->size == 1) {
        (*current->kernel)();
        return nullptr;
    }
    std::vector<fiber> fibers(current->size);
    current->fibers = fibers.data();
    std::vector<fiber *> live;
    size_t bytes = stack_bytes * current->size;
    void *stacks = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned rank = 0; rank < current->size; rank++) {
        prepare(fibers[rank], rank, static_cast<char *>(stacks) + rank * stack_bytes);
        live.push_back(&fibers[rank]);
    }
    schedule(live);
    munmap(stacks, bytes);
    return nullptr;
}
} // namespace

const sim::position &sim::here() { return current->position; }
bool sim::in_kernel_now() { return current; }

void sim::run(dim3 blocks, dim3 threads, const std::function<void()> &kernel)
{
    access open;
    std::vector<block> all;
    for (unsigned i = 0; i < blocks.x * blocks.y * blocks.z; i++) {
        dim3 index{i % blocks.x, i / blocks.x % blocks.y, i / blocks.x / blocks.y};
        all.push_back(
            {{{0, 0, 0}, index, threads, blocks}, &kernel, threads.x * threads.y * threads.z});
    }
    for (block &each : all)
        if (pthread_create(&each.thread, nullptr, block_main, &each))
            abort();
    for (block &each : all)
        pthread_join(each.thread, nullptr);
}

void __syncthreads() { pass(current->all, current->size); }

int __syncthreads_or(int predicate)
{
    if (!current->running)
        return predicate;
    unsigned round = current->running->votes++;
    current->votes[round % 3] |= unsigned(predicate != 0);
    current->votes[(round + 1) % 3] = 0;
    __syncthreads();
    return int(current->votes[round % 3]);
}

unsigned __shfl_sync(unsigned mask, unsigned value, int lane)
{
    if (!current->running)
        return value;
    current->running->offered = value;
    __syncwarp(mask);
    value = current->fibers[current->running->rank / 32 * 32 + unsigned(lane)].offered;
    __syncwarp(mask);
    return value;
}

bool __isLocal(const void *address)
{
    return current->running &&
           uintptr_t(address) - uintptr_t(current->running->stack) < stack_bytes;
}

void __syncwarp(unsigned mask)
{
    if (current->running)
        pass(current->warps[current->running->rank / 32], unsigned(__builtin_popcount(mask)));
}

void __nanosleep(unsigned)
{
    current->slept = true;
    if (current->running)
        give_way();
    else
        usleep(20);
}
