/* Plugins hold whatever needs more than the C library. Each is loaded when first needed, stays
 * loaded, and calls nothing of ours but what it is handed. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#define PLUGIN_PATH_MAX (2 * PATH_MAX)

/* What a plugin exports under the name isomem_plugin. */
struct plugin {
    const char *version;
    const void *operations;
};

#define PLUGIN_DEFINE(operations)                                                                  \
    __attribute__((visibility("default")))                                                         \
    const struct plugin isomem_plugin = {ISOMEM_VERSION, operations}

/* Finds a file of the plugins' folder. */
bool plugin_find(char path[PLUGIN_PATH_MAX], const char *name);

/* Returns the plugin's table of operations, or NULL with an error text. */
const void *plugin_load(const char *name);

bool plugin_any_is_loaded(void);
