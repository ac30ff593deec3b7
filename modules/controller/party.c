#include "modules/controller/party.h"

#include <string.h>

#include "runtime/resource/job_waits.h"

/* Why our part of a task must end now, or CAUSE_NONE. */
static enum cause reason_to_stop(struct round *round, const json_t *job, const char *alias,
                                 const json_t *waits)
{
    json_t *order = docs_body(round->live, KIND_ORDER, job_id(job));
    enum task_phase phase = job_task_phase(job, alias);

    if (job_has_ended(job) || job_request_of(order) != JOB_REQUEST_COUNT || phase == TASK_FAILED ||
        phase == TASK_SUCCEEDED)
        return CAUSE_STOPPED;
    /* The initiator fails the job on these deadlines too, but we might never hear of it. */
    JSON_FOREACH(wait, waits)
        if (text_equal(json_get_text(wait, "task"), alias) && cause_of(wait) == CAUSE_UNREACHABLE &&
            round_is_past(round, json_get_int(wait, "until_ms")))
            return CAUSE_PARTNER_LEFT;
    return CAUSE_NONE;
}

static void stop(struct round *round, const struct doc *assignment, enum cause cause)
{
    enum work_state state = work_state_of(assignment->body);

    if (state == WORK_QUEUED || state == WORK_RESERVED) {
        txn_update(&round->txn, assignment,
                   assignment_failed(assignment->body, cause, NULL, round->now_ms));
    } else if (!work_has_ended(state) && !json_get_text(assignment->body, "stop")) {
        json_t *stopping = json_copy(assignment->body);

        json_set_text(stopping, "stop", cause_name(cause));
        txn_update(&round->txn, assignment, stopping);
    }
}

static bool is_our_turn(const struct round *round, const json_t *job, const char *alias)
{
    const char *turn = json_get_text(job_task_status(job, alias), "turn");

    return job_task_phase(job, alias) == TASK_RESERVING && turn && strcmp(round->domain, turn) <= 0;
}

/* An assignment stays until the job is archived, so no message can make a task run twice. */
static void direct_task(struct round *round, const json_t *job, const char *alias,
                        const json_t *waits)
{
    struct part_id id = part_id(job_id(job), alias);
    const struct doc *assignment = docs_get(round->live, KIND_ASSIGNMENT, id.text);
    enum cause cause = reason_to_stop(round, job, alias, waits);

    if (cause != CAUSE_NONE && assignment)
        stop(round, assignment, cause);
    if (cause != CAUSE_NONE || job_state_of(job) != JOB_RUNNING)
        return;
    if (!assignment) {
        if (is_our_turn(round, job, alias))
            txn_create(&round->txn, KIND_ASSIGNMENT, id.text, job_id(job), DOC_LIVE,
                       json_pack("{ss ss sI}", "alias", alias, "state",
                                 work_state_name(WORK_QUEUED), "since_ms",
                                 (json_int_t)round->now_ms));
    } else if (job_task_phase(job, alias) == TASK_RUNNING &&
               work_state_of(assignment->body) == WORK_RESERVED) {
        txn_update(&round->txn, assignment,
                   assignment_moved(assignment->body, WORK_STARTING, round->now_ms));
    }
}

void party_direct(struct round *round, const json_t *job)
{
    if (consent_of(docs_body(round->live, KIND_CONSENT, job_id(job))) != CONSENT_GIVEN)
        return;

    AUTO(json_release) json_t *waits = job_waits(round->live, job, round->domain);
    JSON_FOREACH(task, job_tasks(job))
        if (task_party(task, round->domain))
            direct_task(round, job, json_get_text(task, "alias"), waits);
}

static json_t *report_tasks(const struct round *round, const json_t *job)
{
    json_t *tasks = json_object();

    DOCS_FOREACH(assignment, docs_of_parent(round->live, KIND_ASSIGNMENT, job_id(job))) {
        enum work_state state = work_state_of(assignment->body);

        json_object_set_new(
            tasks, json_get_text(assignment->body, "alias"),
            json_pack("{ss ss*}", "state",
                      work_state_name(state == WORK_STARTING ? WORK_RUNNING : state), "cause",
                      json_get_text(assignment->body, "cause")));
    }
    return tasks;
}

const json_t *party_report(struct round *round, const json_t *job)
{
    json_t *consent = docs_body(round->live, KIND_CONSENT, job_id(job));
    json_t *order = docs_body(round->live, KIND_ORDER, job_id(job));
    json_t *before = job_report(round->live, job, round->domain);
    json_int_t sequence = json_get_int(before, "sequence");

    if (!consent && job_request_of(order) == JOB_REQUEST_COUNT)
        return NULL;

    json_t *report = json_pack(
        "{sI ss* ss* ss* ss* ss* so}", "sequence", sequence, "consent",
        json_get_text(consent, "consent"), "cause", json_get_text(consent, "cause"), "task",
        json_get_text(consent, "task"), "request", json_get_text(order, "request"), "reason",
        json_get_text(order, "reason"), "tasks", report_tasks(round, job));
    json_set_int(report, "since_ms", json_get_int(before, "since_ms"));
    if (json_equal(report, before)) {
        json_decref(report);
        return NULL;
    }
    json_set_int(report, "sequence", sequence + 1);
    json_set_int(report, "since_ms", round->now_ms);
    txn_ensure(&round->txn, round->live, KIND_REPORT, part_id(job_id(job), round->domain).text,
               job_id(job), report);
    return report;
}
