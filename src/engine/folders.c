#include "engine/folders.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool tc_own_folder(char folder[PATH_MAX]) {
    static const char landmark = 0;
    Dl_info info;
    struct link_map *map = NULL; /* a program's has no name, and `info` only what it was run as */
    const bool in_library =
        dladdr1(&landmark, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    char *slash =
        realpath(in_library ? map->l_name : "/proc/self/exe", folder) ? strrchr(folder, '/') : NULL;
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

bool tc_next_folder(const char **list, char folder[PATH_MAX]) {
    if (!*list)
        return false;
    const char *start = *list + strspn(*list, ":");
    const size_t length = strcspn(start, ":");
    *list = start + length;
    snprintf(folder, PATH_MAX, "%.*s", (int)(length < PATH_MAX ? length : 0), start);
    return length > 0;
}
