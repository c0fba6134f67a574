/* Plugins hold whatever needs more than the C library. Each is loaded when first needed, stays
 * loaded, and calls nothing of ours but what it is handed. */
#pragma once

/* What a plugin exports under the name isomem_plugin. */
struct plugin {
    const char *version;
    const void *operations;
};

#define PLUGIN_DEFINE(operations)                                                                  \
    __attribute__((visibility("default")))                                                         \
    const struct plugin isomem_plugin = {ISOMEM_VERSION, operations}

/* Returns the plugin's table of operations, or NULL with an error text. */
const void *plugin_load(const char *name);
