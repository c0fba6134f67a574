/* loader alone|threaded WHERE: starts the library through one module, and uses it through another.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static int global;

static void *do_nothing(void *argument) { return argument; }

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 3 ||
        (!strcmp(argv[1], "threaded") &&
         (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))))
        return 2;
    void *first = dlopen("./first.so", RTLD_NOW), *second = dlopen("./second.so", RTLD_NOW);
    if (!first || !second)
        return 3;
    ((void (*)(void))dlsym(first, "start"))();
    dlclose(first);
    int wrong = ((int (*)(const char *, int *))dlsym(second, "put"))(argv[2], &global);
    ((void (*)(void))dlsym(second, "stop"))();
    dlclose(second);
    return wrong;
}
