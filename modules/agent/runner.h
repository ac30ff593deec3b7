/* What differs between a built-in engine and a host app: what it is given, and what it leaves. */
#pragma once

#include "modules/agent/sweeper.h"
#include "modules/agent/tending.h"
#include "runtime/module/node.h"
#include "supervisor/process.h"

/* All but `clearance` outlive the runner. */
struct runner_spec {
    struct node *node;
    struct sweeper *sweeper;
    const struct clearance *clearance;
    int log_fd;
    struct replica_status *status; /* for what the engine says of itself */
    event_fn *on_change;
    void *arg;
};

struct runner_type {
    /*
     * Fills in the command and its descriptors; the caller closes those, but for the log's. Sets
     * `*out_self` even on failure.
     */
    int (*open)(const struct runner_spec *spec, struct process_spec *process, void **out_self,
                struct error *err);
    /* The process is gone. Answers once all that it said is read, and its outputs are stored. */
    void (*finish)(void *self, bool keep_outputs, struct reply *reply);
    event_fn *free;
};

extern const struct runner_type built_in_runner, host_runner;
