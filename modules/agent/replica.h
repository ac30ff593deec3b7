/* One run of a built-in engine: its process, its tunnel and its output. */
#pragma once

#include "modules/agent/clearance.h"
#include "runtime/module/node.h"

#define REPLICA_GRACE_MS 1000

struct replica_spec {
    const struct clearance *task;
    int input_fd; /* borrowed */
    /* The status has changed. Must not free the replica. */
    event_fn *on_change;
    void *arg;
};

struct replica_status {
    bool ended;       /* the process is gone, and its output is stored or discarded */
    enum cause cause; /* CAUSE_NONE for a success */
    char *text;       /* of a failure; for the owner alone */
    json_t *progress, *summary;
};

struct replica;

int replica_start(struct node *node, const struct replica_spec *spec, struct replica **out,
                  struct error *err);
const struct replica_status *replica_status(const struct replica *replica);
/* Asks the engine to end; if that is what ends it, the replica fails with `cause`. */
void replica_stop(struct replica *replica, enum cause cause);
/* For teardown: after replica_stop, blocks until the process is gone. */
void replica_await(struct replica *replica);
/* Accepts NULL. */
void replica_free(struct replica *replica);
