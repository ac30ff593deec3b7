/*
 * The setting cliGroup: a group of users who may reach the socket, the token and the node's own
 * log, and no other file of the root. It may well be the group that all those files belong to.
 */
#pragma once

#include <sys/types.h>

#include "runtime/config/paths.h"

#define CLI_GROUP_NONE ((gid_t)-1)

/* `name` is a group's name or number, or NULL for none. Any error is ERROR_INVALID. */
int cli_group_find(const char *name, gid_t *out, struct error *err);
/*
 * Closes what the root holds, and through the umask what it will hold, and then opens the way to
 * those files. With no group, it closes the way that an earlier start opened.
 */
int cli_group_prepare(const struct paths *paths, gid_t group, struct error *err);
/* Hands over the socket and the token, once they exist. */
int cli_group_admit(const struct paths *paths, gid_t group, struct error *err);
