/* Removes folder trees off the loop, as fs_remove_tree does, one at a time and in order. */
#pragma once

#include "runtime/loop/call.h"

#define SWEEPER_MAX_QUEUED 100000

struct sweeper;

struct sweeper *sweeper_new(struct loop *loop);
/* What is still queued stays on the disk, and its replies fail. Accepts NULL. */
void sweeper_free(struct sweeper *sweeper);

/* A missing path is no error. With a NULL reply, a failure is logged. */
void sweeper_remove(struct sweeper *sweeper, const char *path, struct reply *reply);
