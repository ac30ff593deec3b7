/* The files that a pod with namespaces sees. The caller has a mount namespace of its own. */
#pragma once

#include "supervisor/sandbox/level.h"

/* The user and the group inside, unless an OCI runtime maps them once more. */
#define VIEW_ID 1000

/* Fails, with the reason, if no view can be made of an image. */
int view_check_images(const json_t *charter, struct error *err);
/* Builds the view on the charter's `stage`. */
int view_build(const struct cell *cell, struct error *err);
/* Builds the view, makes it this process's root, and lets go of the host's. */
int view_enter(const struct cell *cell, struct error *err);
/* Gives this process a copy of the view at the path `view`, in which these files are, read-only. */
int view_place_files(const struct cell *cell, const char *view, const json_t *files,
                     struct error *err);
