/*
 * The process that makes a pod, starts its programs as the node asks, copies their output, and
 * clears everything away. It is a copy of the warden, so it holds nothing of the node's.
 */
#pragma once

#include <stdnoreturn.h>

#include "supervisor/sandbox/level.h"

/* The only descriptors that it starts with, besides the standard three. */
enum keeper_fd {
    KEEPER_FD_NODE = 3,
    KEEPER_FD_LOG,
    KEEPER_FD_LIFELINE, /* readable once the warden has gone */
    KEEPER_FD_COUNT
};

noreturn void keeper_run(struct cell *cell);
