/* What one party says of its part in a serving. */
#pragma once

#include "runtime/resource/job.h"

/*
 * Checks a status, and copies what other domains may know of it: the `generation` that the party
 * has seen, which cannot pass `latest`; its `consent` to that; perhaps a `cause` of trouble; how
 * many `replicas` it wants, and how many are `running`, `available` and `updated`; and its
 * `endpoints` of Cluster scope.
 */
int status_parse(const json_t *untrusted, const char *domain, int64_t latest, json_t **out,
                 struct error *err);
json_t *status_unable(int64_t generation, enum cause cause);
/* A name for what keeps the party back: a cause, "awaiting_approval" or "rejected". Else NULL. */
const char *status_reason(const json_t *status);
/* A phrase for people, for a status that has a reason. */
const char *status_explain(const json_t *status);

/* In the order in which the least of its parties' states is a serving's. */
enum serving_state {
    SERVING_FAILED,
    SERVING_PENDING,
    SERVING_PROGRESSING,
    SERVING_PARTIAL,
    SERVING_AVAILABLE
};

const char *serving_state_name(enum serving_state state);
enum serving_state status_state(const json_t *status);
/* Of an object that holds each party's. */
enum serving_state statuses_state(const json_t *statuses);
/* Whether the party runs that generation alone, in full, and ready. */
bool status_is_rolled_out(const json_t *status, int64_t generation);
