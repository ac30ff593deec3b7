/*
 * A node's user decides where the links in its root lead, and what its socket answers. So the
 * superuser opens what they name with that user's rights. For anyone else, these change nothing.
 */
#pragma once

#include <sys/types.h>

#include "runtime/config/paths.h"

/* The rights that the process had. */
struct visit {
    gid_t *groups; /* NULL unless it has taken another user's */
    int group_count;
    gid_t group;
};

/* Until visit_end, the process has the rights of the user who owns the node's files. */
int owner_visit(const struct paths *paths, struct visit *visit, struct error *err);
void visit_end(struct visit *visit);
/* As paths_read_token, with those rights from the root's folder down. */
int owner_read_token(const struct paths *paths, char **out, struct error *err);
/* Becomes the user who owns the root's folder, for good. */
int owner_become(const struct paths *paths, struct error *err);
