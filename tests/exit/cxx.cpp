// C++ programs end through static destructors, and their streams have buffers of their own.
//     cxx global_exit FILE
//     cxx interrupted FILE WORK
//     cxx destructor
#include <shmem.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

namespace
{

struct Finalizer {
    bool is_armed = false;
    ~Finalizer()
    {
        if (is_armed)
            shmem_finalize();
    }
} finalizer;

long flag;

void end_by_global_exit(const char *path)
{
    static std::ofstream file;
    std::atexit([] { std::printf("handler of PE %d\n", static_cast<int>(flag)); });
    flag = shmem_my_pe();
    std::cout << "cout of PE " << shmem_my_pe() << "\n";
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        file.open(path);
        file << "answer 42\n";
        shmem_global_exit(5);
    }
    shmem_barrier_all();
    std::cout << "went on\n";
}

[[noreturn]] void compute(const std::vector<long> &table)
{
    for (volatile long sum = 0;;)
        for (size_t i = 0; i < table.size(); i += 512)
            sum = sum + table[i];
}

// This moves the stack pointer behind the unwinder's back, which then finds nonsense.
[[gnu::noinline]] void compute_by_hand(long count)
{
#if defined(__x86_64__)
    asm volatile("sub $128, %%rsp; push %0; 1: dec %0; jnz 1b; pop %0; add $128, %%rsp"
                 : "+r"(count)::"memory");
#else
    asm volatile("stp %0, %0, [sp, -16]!; 1: subs %0, %0, 1; b.ne 1b; add sp, sp, 16"
                 : "+r"(count)::"memory", "cc");
#endif
}

// This calls the library from below such a place.
[[gnu::noinline]] void wait_by_hand()
{
    void (*wait)() = [] { shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 2); };
#if defined(__x86_64__)
    asm volatile("and $-16, %%rsp; .rept 16; push $1; .endr; call *%0" ::"r"(wait) : "memory");
#else
    wait();
#endif
}

// Like a thread on a crowded machine, this takes few signals, and all of them in the C library.
void starve()
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    usleep(100000);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// PE 1 has written to a file, and makes no call of the library after that.
void interrupt_by_global_exit(const char *path, const std::string &work)
{
    static std::ofstream file;
    static std::vector<long> table(4 << 20), copy;
    if (shmem_my_pe() == 1) {
        file.open(path);
        file << "0\n";
    }
    if (shmem_my_pe() == 0) {
        while (!shmem_long_atomic_fetch(&flag, 1)) {}
        shmem_global_exit(5);
    }
    if (work == "crash")
        std::atexit([] { std::raise(SIGSEGV); });
    __atomic_store_n(&flag, 1, __ATOMIC_RELEASE);
    if (work == "join")
        std::thread([] { compute(table); }).join();
    if (work == "compute" || work == "crash")
        compute(table);
    for (long line = 1;; line++) {
        if (work == "write")
            file << line << '\n';
        if (work == "allocate")
            copy = std::vector<long>(size_t(line % 5000));
        if (work == "copy")
            copy = table;
        if (work == "assembly")
            compute_by_hand(100000000);
        if (work == "wait")
            wait_by_hand();
        if (work == "starve")
            starve();
        if (work == "sleep" && sleep(100))
            std::cout << "went on\n";
    }
}

// PE 0 is in its destructor long before PE 2 has got its flag.
void end_by_destructor()
{
    finalizer.is_armed = true;
    if (shmem_my_pe() == 1) {
        usleep(900000);
        shmem_long_atomic_set(&flag, 1, 2);
    }
    if (shmem_my_pe() == 2) {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        std::cout << "ok\n";
    }
}

} // namespace

int main(int argc, char **argv)
{
    std::ios::sync_with_stdio(false);
    shmem_init();
    if (argc > 2 && !std::strcmp(argv[1], "global_exit"))
        end_by_global_exit(argv[2]);
    else if (argc > 3)
        interrupt_by_global_exit(argv[2], argv[3]);
    else
        end_by_destructor();
}
