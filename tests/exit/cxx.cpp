// C++ programs end through static destructors, and their streams have buffers of their own.
//     cxx global_exit FILE
//     cxx destructor
#include <shmem.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <unistd.h>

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
    else
        end_by_destructor();
}
