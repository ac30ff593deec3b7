/* What to tell a user who may not reach a node's files. */
#pragma once

#include <stdbool.h>

#include "runtime/config/paths.h"

/* Whether permissions keep the caller from `path`, for `wanted` as in access(2). */
bool denial_applies(const char *path, int wanted);
/* Returns -1, with a message that says who may use the node, and how to become one of them. */
int denial_explain(const struct paths *paths, struct error *err);
