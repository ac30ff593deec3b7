/*
 * A job and its parts. The initiator's job document is the one authority on the job's state; each
 * party's report is the one authority on that party's consent and work. Every node holds a copy of
 * the job, and the initiator a copy of every report.
 */
#pragma once

#include "runtime/resource/cause.h"
#include "runtime/resource/job_spec.h"
#include "runtime/resource/kinds.h"
#include "runtime/store/request.h"

#define JOB_UID_BYTES 16
#define JOB_REASON_MAX_BYTES 500
/* Unfinished jobs that one initiator, ourselves included, may have at a node. */
#define JOBS_OPEN_MAX 1000
#define JOBS_OPEN_MAX_BYTES (4 * 1024 * 1024) /* of their specs together */

/* Declares a state's name and its reader, which gives the state's _COUNT for any other text. */
#define DECLARE_STATE_NAMES(type)             \
    const char *type##_name(enum type state); \
    enum type type##_parse(const char *name)

enum job_state {
    JOB_PENDING,
    JOB_AWAITING_APPROVAL,
    JOB_RUNNING,
    JOB_SUCCEEDED,
    JOB_FAILED,
    JOB_REJECTED,
    JOB_CANCELLED,
    JOB_STATE_COUNT
};
DECLARE_STATE_NAMES(job_state);

/* Where the initiator has a task. */
enum task_phase {
    TASK_WAITING,
    TASK_RESERVING, /* the parties reserve in the order of their names, up to the task's "turn" */
    TASK_RUNNING,
    TASK_FAILING, /* an engine has lost its partner, whose own report will say why */
    TASK_SUCCEEDED,
    TASK_FAILED,
    TASK_PHASE_COUNT
};
DECLARE_STATE_NAMES(task_phase);

enum consent {
    CONSENT_AWAITING,
    CONSENT_GIVEN,
    CONSENT_REJECTED,
    CONSENT_UNABLE, /* the party cannot run the job, and gives a cause */
    CONSENT_COUNT   /* not decided yet */
};
DECLARE_STATE_NAMES(consent);

/* Where one party has its part of a task: the state of an assignment, and its entry in a report. */
enum work_state {
    WORK_QUEUED,
    WORK_RESERVED,
    WORK_STARTING,
    WORK_RUNNING,
    WORK_SUCCEEDED,
    WORK_FAILED,
    WORK_STATE_COUNT /* there is no assignment yet */
};
DECLARE_STATE_NAMES(work_state);

/* What a party's owner may ask of a job. */
enum job_request {
    REQUEST_STOP,
    REQUEST_CANCEL,
    JOB_REQUEST_COUNT /* nothing */
};
DECLARE_STATE_NAMES(job_request);

/* The body of a new job. Takes `spec`. */
json_t *job_new(json_t *spec, const char *uid, int64_t now_ms);
/* Sets the state, and the times that go with it. */
void job_set_state(json_t *job, enum job_state state, int64_t now_ms);
void job_set_phase(json_t *job, const char *alias, enum task_phase phase, const char *turn,
                   int64_t now_ms);
/* A copy whose state and tasks may be changed. */
json_t *job_copy(const json_t *job);

const char *job_id(const json_t *job);
const char *job_initiator(const json_t *job);
json_t *job_tasks(const json_t *job); /* the spec's */
enum job_state job_state_of(const json_t *job);
bool job_state_is_end(enum job_state state);
bool job_has_ended(const json_t *job);
/* {"phase", "turn", "since_ms"} */
json_t *job_task_status(const json_t *job, const char *alias);
enum task_phase job_task_phase(const json_t *job, const char *alias);
/* Whether a new job fits beside its initiator's other open ones. */
int job_check_room(const struct docs *live, const json_t *job, struct error *err);

/* The state, and for a job that did not succeed the party, the task and the cause. */
void job_describe(const json_t *job, struct buf *out);
/* The id of the job that a document is, or is a part of; else NULL. */
const char *job_of_doc(const struct doc *doc);

/* Ties a new job to the key that a peer has now. A later holder of the name has no part in it. */
int job_pin_party(const struct docs *live, json_t *job, const char *peer, struct error *err);
const char *job_pinned_key(const json_t *job, const char *peer);
bool job_party_is_paired(const struct docs *live, const json_t *job, const char *peer);

/* These accept NULL. */
json_t *job_report(const struct docs *docs, const json_t *job, const char *domain);
enum consent consent_of(const json_t *consent_or_report);
/* {"state", "cause"} */
json_t *report_task(const json_t *report, const char *alias);
enum work_state work_state_of(const json_t *assignment_or_report_task);
enum cause cause_of(const json_t *object);
enum job_request job_request_of(const json_t *order_or_report);

bool work_has_ended(enum work_state state);
bool work_holds_room(enum work_state state);
/* A copy of an assignment in a new state. */
json_t *assignment_moved(const json_t *assignment, enum work_state state, int64_t now_ms);
/* `text` is for the owner alone, and may be NULL. */
json_t *assignment_failed(const json_t *assignment, enum cause cause, const char *text,
                          int64_t now_ms);

/* Leaves a message for interconn to deliver, in place of any older one about that job. Takes it. */
void txn_post(struct txn *txn, const json_t *job, const char *peer, json_t *message);
