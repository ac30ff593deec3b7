/*
 * Jobs and what is said of them, as they cross a link. Both directions copy field by field, so
 * nothing private can leave, and nothing unchecked can reach the store. Fields that we do not know
 * are ignored.
 */
#pragma once

#include "runtime/resource/job.h"

/* Between control planes. */
#define MESSAGE_PROBE "probe"
#define MESSAGE_JOB "job"
#define MESSAGE_REPORT "report"
/* From a master to a lite's machine, and back. */
#define MESSAGE_BRIEF "brief"
#define MESSAGE_STATUS "status"

/* Far above real use, and far enough below overflow to count on from. */
#define COUNTER_MAX (INT64_C(1) << 52)
/* Only a node that was restored from a backup numbers its messages from here on. */
#define SEQUENCE_RESTORED_MIN (INT64_C(1) << 40)

/* Yields the cause with which a message is refused, and notes why for our own log. */
#define refuse(why, cause, ...) (error_write(why, ERROR_REFUSED, __VA_ARGS__), (cause))

/* Whether a message names its subject, a "job" or a "serving", as every one of them must. */
bool message_names(const json_t *message, const char *subject);
/* Whether a report or a status is later than the one that we have, which may be NULL. */
bool message_is_news(const json_t *message, const json_t *before);

/* The job's state, as a message of that type and sequence. One who may lack it needs its spec too.
 */
json_t *job_to_message(const json_t *job, const char *type, int64_t sequence, bool with_spec);
/* Moves our copy of a job, a job_copy, to the state that its source sent. A final state stays. */
int job_from_message(const json_t *message, json_t *job, int64_t now_ms, struct error *err);

/* A report, or a lite's status, which has "replicas" in place of "tasks". */
json_t *report_to_message(const json_t *job, const char *type, const json_t *report);
/* The report of `speaker`, which may speak only of its own tasks. */
int report_from_message(const json_t *message, const json_t *job, const char *speaker, json_t **out,
                        struct error *err);

/* What a speaker says before any work: its consent and its order, either of which may be NULL. */
json_t *report_new(const json_t *job, const char *speaker, const json_t *consent,
                   const json_t *order);
/* Gives `report` the sequence that follows `before`'s. False if nothing else in it is new. */
bool report_advance(json_t *report, const json_t *before);

/*
 * Leaves a message for `peer` in the outbox, in place of any older one from that speaker about
 * that job. Takes it. Nothing is left for a peer that is gone.
 */
void txn_post(struct txn *txn, const struct docs *live, const char *peer, json_t *message);
/* The same for what is no job. No job's id is like `topic`. */
void txn_post_about(struct txn *txn, const struct docs *live, const char *peer, const char *topic,
                    json_t *message);
