#include "base/plugin.h"

#include "base/error.h"
#include "base/system.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static bool plugin_is_at(char path[PLUGIN_PATH_MAX], const char *file, const char *folder,
                         const char *name)
{
    if (!realpath(file, path))
        return false;
    snprintf(strrchr(path, '/'), PATH_MAX, "/%s/%s", folder, name);
    return !access(path, F_OK);
}

/* Plugins lie beside the shared library. A command finds them from its own place, and a program
 * with the static library where they were meant to be installed. */
bool plugin_find(char path[PLUGIN_PATH_MAX], const char *name)
{
    Dl_info us;
    if (dladdr((void *)plugin_load, &us) && plugin_is_at(path, us.dli_fname, "isomem", name))
        return true;
    char program[PATH_MAX];
    if (!getauxval(AT_SECURE) && system_executable(program) &&
        plugin_is_at(path, program, "../" PLUGIN_FOLDER, name))
        return true;
    snprintf(path, PATH_MAX, "%s/%s/%s", INSTALL_PREFIX, PLUGIN_FOLDER, name);
    return !access(path, F_OK);
}

/* A plugin's libraries would take the number of a closed standard stream, and then receive what the
 * program prints. Reading or writing what we put there fails, as it did before. */
static void fill_closed_streams(void)
{
    int filler;
    while ((filler = open("/dev/null", O_PATH | O_CLOEXEC)) >= 0 && filler <= STDERR_FILENO) {}
    if (filler >= 0)
        close(filler);
}

static _Atomic bool any_is_loaded;

bool plugin_any_is_loaded(void) { return any_is_loaded; }

const void *plugin_load(const char *name)
{
    char path[PLUGIN_PATH_MAX], file[NAME_MAX];
    snprintf(file, sizeof file, "%s.so", name);
    if (!plugin_find(path, file)) {
        error_set(ENOENT, "the %s plugin is not installed beside the library, or as %s", name,
                  path);
        return NULL;
    }
    fill_closed_streams();
    any_is_loaded = true;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct plugin *plugin = library ? dlsym(library, "isomem_plugin") : NULL;
    if (!plugin)
        error_set(ELIBACC, "the %s plugin cannot be loaded: %s", name, dlerror());
    else if (strcmp(plugin->version, ISOMEM_VERSION) != 0)
        error_set(ELIBBAD, "%s is of isomem %s, and the library of %s", path, plugin->version,
                  ISOMEM_VERSION);
    else
        return plugin->operations;
    return NULL;
}
