/* One replica of a serving. Whenever its instance ends, it gets another, until it is told to leave.
 */
#pragma once

#include "modules/agent/instance.h"
#include "runtime/base/clock.h"

/* How long the requests that a leaving replica was given may go on. */
#define HAND_DRAIN_MAX_MS (30 * SECOND_MS)

/* A hand takes a reference to each document. */
struct hand_spec {
    const struct site *site;
    json_t *serving, *version, *mesh;
    int64_t index;
    event_fn *on_change; /* it must not free the hand */
    void *arg;
};

enum hand_state {
    HAND_UNREADY,
    HAND_READY,
    HAND_LEAVING,
    HAND_GONE
};

struct hand;

struct hand *hand_start(const struct hand_spec *spec);
const struct hand_spec *hand_spec_of(const struct hand *hand);
enum hand_state hand_state_of(const struct hand *hand);
/* Its `index`, `state` and `restarts`; its last `problem`; and, while that keeps it down, a
 * `cause`. */
json_t *hand_describe(const struct hand *hand);

/* It is given no more requests, and stops once those that it has are answered. */
void hand_retire(struct hand *hand);
void hand_stop(struct hand *hand);
/* Unless it is gone, this stops it, and blocks until its processes are. */
void hand_free(struct hand *hand);
