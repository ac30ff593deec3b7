/* The two processes of a node, from start to exit status. Each prints its own fatal error. */
#pragma once

#include "runtime/config/config.h"
#include "runtime/config/paths.h"

#define EXIT_USAGE 2

/* `argv` is ours, whole: the child is started with the same, and `--controllers`. */
int node_run(const struct config_sources *sources, const struct paths *paths, char *const *argv);

/* The `--controllers` child. It takes its settings from the node, not from files. */
int controllers_run(void);
