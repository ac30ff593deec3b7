/* The one place that decides a job's state and its tasks' phases. */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/* How long an engine that lost its partner waits for the partner's own account of why. */
#define FAILING_GRACE_MS 3000

enum job_event {
    JOB_ON_APPROVAL_ASKED,
    JOB_ON_ALL_CONSENT,
    JOB_ON_REJECTION,
    JOB_ON_FAILURE,
    JOB_ON_ALL_DONE,
    JOB_ON_CANCEL,
    JOB_EVENT_COUNT
};

/* The same state if the event means nothing in it. */
enum job_state job_next_state(enum job_state state, enum job_event event);

/* For a job of our own. Moves `job`, a job_copy, as far as the stored reports and the time allow.
 */
void lifecycle_advance(struct round *round, json_t *job);

/*
 * For our copy of a peer's job. Its initiator decides how it ends, but cannot keep it open here
 * for ever: not past our owner's refusal, nor without progress, nor once it is no peer.
 */
void lifecycle_watch_initiator(struct round *round, json_t *job);
