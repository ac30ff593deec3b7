/* What differs between a built-in engine and an app: what it is given, and what it leaves. */
#pragma once

#include "modules/agent/site.h"
#include "modules/agent/tending.h"
#include "supervisor/sandbox/pod.h"

/* All but `clearance` and `log_fd` outlive the runner. */
struct runner_spec {
    const struct site *site;
    const struct clearance *clearance;
    int log_fd;
    struct pod_limits limits;
    struct replica_status *status; /* for what the engine says of itself */
    event_fn *on_change;
    /* Its processes are gone. `text` goes with a cause. It must not free the runner. */
    void (*on_exit)(void *arg, enum cause cause, const char *text);
    void *arg;
};

struct runner_type {
    /* Sets `*out_self` even on failure, when it may also set the cause in the status. */
    int (*start)(const struct runner_spec *spec, void **out_self, struct error *err);
    /* These two are as pod_stop and pod_await. */
    void (*stop)(void *self, int64_t grace_ms);
    event_fn *await;
    /* After on_exit. Answers once all that it said is read, and its outputs are stored. */
    void (*finish)(void *self, bool keep_outputs, struct reply *reply);
    event_fn *free;
};

extern const struct runner_type built_in_runner, app_runner;
