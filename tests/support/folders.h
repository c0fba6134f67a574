/* Counts the entries of a folder, such as a process's threads or descriptors in /proc. */
#pragma once

#include "check.h"

#include <dirent.h>

static inline int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;
    CHECK(folder);
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}
