#pragma once

#include "cmd/outline.h"

/*
 * The deepest entry that a message from the node is about, or NULL. Such a message leads with its
 * path, as in `tasks[0]: parties[1]: role must be text`.
 */
const struct entry *outline_place(const struct outline *outline, const char *message);
