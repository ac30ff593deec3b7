/* The next step that takes one role of a serving towards its target version. It is pure. */
#pragma once

#include "runtime/serving/spec.h"

enum standing {
    STANDING_NEW_READY, /* of the target version */
    STANDING_NEW_UNREADY,
    STANDING_OLD_READY,   /* of any other */
    STANDING_OLD_UNREADY, /* of the stable version, so it is likely to come back */
    STANDING_FAILED,      /* not ready, and of a version that is neither */
    STANDING_LEAVING,
    STANDING_COUNT
};

struct rollout {
    int64_t count; /* that the target asks for */
    struct strategy strategy;
    int64_t stable_count; /* that the last version to serve alone had; 0 if that is the target */
    int64_t replicas[STANDING_COUNT];
    bool new_fits, stable_fits; /* whether the machine has room for one more */
};

struct rollout_step {
    enum {
        ROLLOUT_REST,
        ROLLOUT_AWAIT_ROOM, /* for a new one */
        ROLLOUT_START_NEW,
        ROLLOUT_START_STABLE,
        ROLLOUT_RETIRE
    } action;
    enum standing whom; /* to retire */
};

struct rollout_step rollout_next(const struct rollout *rollout);
