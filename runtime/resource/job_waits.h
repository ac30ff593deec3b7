/*
 * What an open job is waiting for. A wait is {"for", "party", "task", "machine", "since_ms",
 * "until_ms", "cause"}, where "cause" is what fails at the deadline. The deadlines that are
 * enforced are the very ones that users are shown.
 */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/* How many of its waits a job's authority shows, to its own users and to the other parties. */
#define WAITS_SHOWN_MAX 64
#define SUSPENSION_MAX_MS (30 * DAY_MS)

struct wait {
    enum wait_kind kind;
    const char *party;
    const char *alias, *machine; /* may be NULL */
    int64_t since_ms, timeout_ms;
};

/* A deadline that passed while this node was down is moved to a little after its start. */
int64_t wait_deadline_ms(const struct round *round, const struct wait *wait);
void waits_add(json_t *waits, const struct round *round, const struct wait *wait);
enum wait_kind wait_kind_of(const json_t *wait);

/* When the link to a peer went down; 0 while it is up, or has no route. */
int64_t link_down_since_ms(const struct docs *live, const char *peer);
/* Adds the wait if that link is down, from when it went down if that is after `wait.since_ms`. */
void waits_add_if_down(json_t *waits, const struct round *round, const char *peer,
                       struct wait wait);
/* On a master, adds the wait for an assignment's machine if it holds room on one that is away. */
void waits_add_for_machine(json_t *waits, const struct round *round, const json_t *job,
                           const json_t *assignment);
