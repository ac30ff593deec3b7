/* Taking hold of a root folder. */
#pragma once

#include "runtime/config/config.h"
#include "runtime/config/paths.h"

/* Fills in the mode and the domain of the first start, and refuses others. It changes no file. */
int root_recall(const struct paths *paths, struct config *config, struct error *err);
int root_remember(const struct paths *paths, const struct config *config, struct error *err);

/* The lock lasts while `*fd` is open. It does nothing if we hold it, or there is no var/run yet. */
int root_lock(const struct paths *paths, int *fd, struct error *err);

/* `*out_made` is the topmost missing folder on the way to var, or NULL; the caller frees it. */
int root_make_folders(const struct paths *paths, char **out_made, struct error *err);
/* Undoes a first start: removes var, and the folders above it up to `made` that are then empty. */
void root_unmake(const struct paths *paths, const char *made);

/* If a start was denied access to a root of another user's, as is usual in a container, says so. */
void root_blame_owner(const struct paths *paths, struct error *err);
