/* The steps, common to the levels, by which a child of the keeper becomes a program. */
#pragma once

#include "supervisor/sandbox/level.h"

/* Gives up every capability, for good, even as root. */
int entry_drop_privileges(struct error *err);
/* For a level without mounts: its files must lie in the pod's home, and become real ones. */
int entry_write_files(const struct cell *cell, const struct entrant *entrant, struct error *err);
/* Finds a command in a PATH. The caller frees the result. */
int entry_search_path(const char *command, const char *path, char **out, struct error *err);
/* Makes its folder, finds its command, and loads the filter. */
int entry_finish(const struct cell *cell, const struct entrant *entrant, struct error *err);
