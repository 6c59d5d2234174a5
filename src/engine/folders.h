/* Where libraries that are loaded at run time are looked for. */
#ifndef TC_ENGINE_FOLDERS_H
#define TC_ENGINE_FOLDERS_H

#include <limits.h>
#include <stdbool.h>

/* Of the shared library, or of the program if that holds the library itself. */
bool tc_own_folder(char folder[PATH_MAX]);

/* Takes the next folder off a list with colons, which may be NULL. Empty ones are passed over. */
bool tc_next_folder(const char **list, char folder[PATH_MAX]);

#endif
