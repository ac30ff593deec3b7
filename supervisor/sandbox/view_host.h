/* The parts of a view that come from the host. */
#pragma once

#include "supervisor/sandbox/level.h"

/*
 * Adds to a tree the paths that the charter lists, less what it hides. `covers` gets the paths of
 * the empty folders that stand in for hidden ones, which are still writable.
 */
int view_add_host(int root, const struct cell *cell, json_t *covers, struct error *err);
/* Adds one path, under its own name. Accepts NULL. */
int view_add_path(int root, const char *path, bool is_writable, struct error *err);
