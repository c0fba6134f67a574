#include "gpu/module.h"

#include "base/error.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct isomem_cuda_module *modules;

void module_add(struct isomem_cuda_module *module)
{
    pthread_mutex_lock(&lock);
    module->next = modules;
    modules = module;
    pthread_mutex_unlock(&lock);
}

void module_remove(struct isomem_cuda_module *module)
{
    pthread_mutex_lock(&lock);
    struct isomem_cuda_module **link = &modules;
    while (*link && *link != module)
        link = &(*link)->next;
    if (*link)
        *link = module->next;
    pthread_mutex_unlock(&lock);
}

int modules_bind(const struct isomem_cuda_view *view)
{
    const char *complaint = NULL;
    pthread_mutex_lock(&lock);
    for (struct isomem_cuda_module *module = modules; module && !complaint; module = module->next)
        if (!module->bound)
            module->bound = !(complaint = module->bind(view));
    pthread_mutex_unlock(&lock);
    return complaint ? error_set(ENOEXEC,
                                 "the program's kernels cannot be set up: %s; check nvcc's -arch, "
                                 "and that the driver is as new as the toolkit",
                                 complaint)
                     : 0;
}

void modules_unbind(void)
{
    pthread_mutex_lock(&lock);
    for (struct isomem_cuda_module *module = modules; module; module = module->next) {
        if (module->bound)
            module->bind(&(struct isomem_cuda_view){0});
        module->bound = false;
    }
    pthread_mutex_unlock(&lock);
}
