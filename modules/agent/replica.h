/* One run of an engine: its log, and the verdict on it. */
#pragma once

#include "modules/agent/runner.h"

#define REPLICA_GRACE_MS 1000

struct replica;

/*
 * One that cannot start has ended at once, and its status says why. `on_change` is called for each
 * later change of the status, and must not free the replica.
 */
struct replica *replica_start(const struct site *site, const struct clearance *clearance,
                              event_fn *on_change, void *arg);
const struct replica_status *replica_status(const struct replica *replica);
/* Asks the engine to end. Unless it has already, the replica fails with `cause`, whatever it does.
 */
void replica_stop(struct replica *replica, enum cause cause);
/* For teardown: after replica_stop, blocks until its processes are gone. */
void replica_await(struct replica *replica);
/* Accepts NULL. */
void replica_free(struct replica *replica);

/* Opens, for appending, the log that task_log_name names among those of a job or a serving. */
int replica_log_open(const struct paths *paths, const char *id, const char *uid,
                     const json_t *assignment, int *out_fd, struct error *err);
