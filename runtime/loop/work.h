/* Slow work (a disk, a name look-up) on a thread of its own. */
#pragma once

#include "runtime/loop/loop.h"

struct work;

struct work_type {
    /* On the thread. It touches nothing but `data`. */
    int (*run)(void *data, struct error *err);
    /* On either thread, after `run` and `done`. */
    event_fn *free_data;
};

/* On the loop. `err` is NULL on success. */
typedef void work_done_fn(void *arg, void *data, const struct error *err);

/* Takes `data`. The handle is valid until `done` is called or the work is abandoned. */
struct work *work_start(struct loop *loop, const struct work_type *type, void *data,
                        work_done_fn *done, void *arg);
/* `done` will not be called. The thread runs to its end; nobody waits for it. Accepts NULL. */
void work_abandon(struct work *work);
