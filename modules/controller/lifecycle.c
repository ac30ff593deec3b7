#include "modules/controller/lifecycle.h"

#include <string.h>

#include "runtime/resource/job_waits.h"

/* No event leads to Pending, so an empty cell can mean that the event is ignored. */
static const enum job_state transitions[JOB_STATE_COUNT][JOB_EVENT_COUNT] = {
    [JOB_PENDING][JOB_ON_APPROVAL_ASKED] = JOB_AWAITING_APPROVAL,
    [JOB_PENDING][JOB_ON_ALL_CONSENT] = JOB_RUNNING,
    [JOB_PENDING][JOB_ON_REJECTION] = JOB_REJECTED,
    [JOB_PENDING][JOB_ON_FAILURE] = JOB_FAILED,
    [JOB_PENDING][JOB_ON_CANCEL] = JOB_CANCELLED,
    [JOB_AWAITING_APPROVAL][JOB_ON_ALL_CONSENT] = JOB_RUNNING,
    [JOB_AWAITING_APPROVAL][JOB_ON_REJECTION] = JOB_REJECTED,
    [JOB_AWAITING_APPROVAL][JOB_ON_FAILURE] = JOB_FAILED,
    [JOB_AWAITING_APPROVAL][JOB_ON_CANCEL] = JOB_CANCELLED,
    [JOB_RUNNING][JOB_ON_ALL_DONE] = JOB_SUCCEEDED,
    [JOB_RUNNING][JOB_ON_FAILURE] = JOB_FAILED,
    [JOB_RUNNING][JOB_ON_CANCEL] = JOB_CANCELLED,
};

enum job_state job_next_state(enum job_state state, enum job_event event)
{
    return transitions[state][event] == JOB_PENDING ? state : transitions[state][event];
}

static void apply(struct round *round, json_t *job, enum job_event event)
{
    job_set_state(job, job_next_state(job_state_of(job), event), round->now_ms);
}

static bool is_active(enum task_phase phase)
{
    return phase == TASK_RESERVING || phase == TASK_RUNNING || phase == TASK_FAILING;
}

/* Ends the job and its unfinished tasks. `task` and `reason` may be NULL. */
static void end_job(struct round *round, json_t *job, enum job_event event, const char *party,
                    const char *task, enum cause cause, const char *reason)
{
    if (job_next_state(job_state_of(job), event) == job_state_of(job))
        return;
    apply(round, job, event);
    json_object_set_new(job, "failure",
                        json_pack("{ss ss* ss* ss*}", "party", party, "task", task, "cause",
                                  cause_name(cause), "reason", reason));
    JSON_FOREACH(each, job_tasks(job)) {
        const char *alias = json_get_text(each, "alias");

        if (is_active(job_task_phase(job, alias)))
            job_set_phase(job, alias, TASK_FAILED, NULL, round->now_ms);
    }
}

/* Ends the job if the party has asked for that, or does not take part. */
static void heed_refusal(struct round *round, json_t *job, const char *party)
{
    json_t *report = job_report(round->live, job, party);
    const char *reason = json_get_text(report, "reason");
    enum job_request request = job_request_of(report);
    bool rejects = consent_of(report) == CONSENT_REJECTED;

    if (request == REQUEST_CANCEL)
        end_job(round, job, JOB_ON_CANCEL, party, NULL, CAUSE_STOPPED, reason);
    else if (request == REQUEST_STOP || (rejects && job_state_of(job) == JOB_RUNNING))
        end_job(round, job, JOB_ON_FAILURE, party, NULL, CAUSE_STOPPED, reason);
    else if (rejects)
        end_job(round, job, JOB_ON_REJECTION, party, NULL, CAUSE_NONE, reason);
    else if (consent_of(report) == CONSENT_UNABLE)
        end_job(round, job, JOB_ON_FAILURE, party, json_get_text(report, "task"), cause_of(report),
                NULL);
}

static void heed_parties(struct round *round, json_t *job)
{
    bool all_consent = true;

    JSON_FOREACH(name, json_object_get(job, "parties")) {
        enum consent consent = consent_of(job_report(round->live, job, json_string_value(name)));

        heed_refusal(round, job, json_string_value(name));
        if (consent == CONSENT_AWAITING)
            apply(round, job, JOB_ON_APPROVAL_ASKED);
        all_consent = all_consent && consent == CONSENT_GIVEN;
    }
    if (all_consent)
        apply(round, job, JOB_ON_ALL_CONSENT);
}

/* What the parties of one task have reported. */
struct tally {
    const char *unreserved; /* the first by name that holds no room */
    const char *failed;     /* one that failed for a reason of its own */
    const char *deserted;   /* one whose engine lost its partner */
    const char *unreachable;
    enum cause cause; /* of `failed` */
    size_t unfinished;
};

static struct tally tally_of(const struct round *round, const json_t *job, const json_t *task)
{
    struct tally tally = { 0 };

    JSON_FOREACH(each, json_object_get(task, "parties")) {
        const char *party = json_get_text(each, "domain_id");
        json_t *entry =
            report_task(job_report(round->live, job, party), json_get_text(task, "alias"));
        enum work_state state = work_state_of(entry);

        if ((state == WORK_QUEUED || state == WORK_STATE_COUNT) &&
            (!tally.unreserved || strcmp(party, tally.unreserved) < 0))
            tally.unreserved = party;
        if (state == WORK_FAILED && cause_of(entry) == CAUSE_PARTNER_LEFT) {
            tally.deserted = party;
        } else if (state == WORK_FAILED) {
            tally.failed = party;
            tally.cause = cause_of(entry);
        }
        if (!work_has_ended(state)) {
            tally.unfinished++;
            if (!text_equal(party, round->domain) && link_down_since_ms(round->live, party))
                tally.unreachable = party;
        }
    }
    return tally;
}

/*
 * The parties reserve one after another, in the order of their names. Every initiator uses that
 * order, so no two jobs can each hold the room that the other is waiting for.
 */
static void advance_task(struct round *round, json_t *job, const json_t *task)
{
    const char *alias = json_get_text(task, "alias");
    struct tally tally = tally_of(round, job, task);
    enum task_phase phase = job_task_phase(job, alias);

    if (tally.failed) {
        end_job(round, job, JOB_ON_FAILURE, tally.failed, alias, tally.cause, NULL);
    } else if (tally.deserted) {
        job_set_phase(job, alias, TASK_FAILING, NULL, round->now_ms);

        int64_t since_ms = json_get_int(job_task_status(job, alias), "since_ms");
        if (!tally.unfinished || round_is_past(round, since_ms + FAILING_GRACE_MS))
            end_job(round, job, JOB_ON_FAILURE,
                    tally.unreachable ? tally.unreachable : tally.deserted, alias,
                    tally.unreachable ? CAUSE_UNREACHABLE : CAUSE_PARTNER_LEFT, NULL);
    } else if (phase == TASK_RESERVING) {
        job_set_phase(job, alias, tally.unreserved ? TASK_RESERVING : TASK_RUNNING,
                      tally.unreserved, round->now_ms);
    } else if (!tally.unfinished) {
        job_set_phase(job, alias, TASK_SUCCEEDED, NULL, round->now_ms);
    }
}

static bool is_ready(const json_t *job, const json_t *task)
{
    JSON_FOREACH(dependency, json_object_get(task, "dependencies"))
        if (job_task_phase(job, json_string_value(dependency)) != TASK_SUCCEEDED)
            return false;
    return job_task_phase(job, json_get_text(task, "alias")) == TASK_WAITING;
}

/* The ready task of the highest priority, the first written among equals; or NULL. */
static json_t *next_task(const json_t *job)
{
    json_t *best = NULL;

    JSON_FOREACH(task, job_tasks(job))
        if (is_ready(job, task) &&
            (!best || json_get_int(task, "priority") > json_get_int(best, "priority")))
            best = task;
    return best;
}

static void advance_tasks(struct round *round, json_t *job)
{
    int64_t room = json_get_int(json_object_get(job, "spec"), "max_parallelism");
    size_t succeeded = 0;

    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");

        if (is_active(job_task_phase(job, alias)))
            advance_task(round, job, task);
        room -= is_active(job_task_phase(job, alias));
        succeeded += job_task_phase(job, alias) == TASK_SUCCEEDED;
    }
    if (succeeded == json_array_size(job_tasks(job)))
        apply(round, job, JOB_ON_ALL_DONE);
    for (json_t *task; room > 0 && !job_has_ended(job) && (task = next_task(job)); room--) {
        job_set_phase(job, json_get_text(task, "alias"), TASK_RESERVING, NULL, round->now_ms);
        advance_task(round, job, task);
    }
}

static void enforce_deadlines(struct round *round, json_t *job)
{
    AUTO(json_release) json_t *waits = job_waits(round->live, job, round->domain);

    JSON_FOREACH(party, json_object_get(job, "parties")) {
        const char *name = json_string_value(party);

        if (!text_equal(name, round->domain) && !job_party_is_paired(round->live, job, name))
            end_job(round, job, JOB_ON_FAILURE, name, NULL, CAUSE_UNPAIRED, NULL);
    }
    JSON_FOREACH(wait, waits)
        if (round_is_past(round, json_get_int(wait, "until_ms")))
            end_job(round, job, JOB_ON_FAILURE, json_get_text(wait, "party"),
                    json_get_text(wait, "task"), cause_of(wait), NULL);
}

void lifecycle_advance(struct round *round, json_t *job)
{
    if (job_has_ended(job))
        return;
    heed_parties(round, job);
    if (job_state_of(job) == JOB_RUNNING)
        advance_tasks(round, job);
    enforce_deadlines(round, job);
}

/* Our report changes with each thing that we decide or do for the job, and says when. */
void lifecycle_watch_initiator(struct round *round, json_t *job)
{
    json_t *report = job_report(round->live, job, round->domain);
    int64_t since_ms = report ? json_get_int(report, "since_ms") : json_get_int(job, "created_ms");
    const char *initiator = job_initiator(job);
    bool engine_runs = false;

    if (job_has_ended(job))
        return;
    DOCS_FOREACH(assignment, docs_of_parent(round->live, KIND_ASSIGNMENT, job_id(job)))
        engine_runs |= work_state_of(assignment->body) == WORK_RUNNING;

    if (!job_party_is_paired(round->live, job, initiator))
        end_job(round, job, JOB_ON_FAILURE, initiator, NULL, CAUSE_UNPAIRED, NULL);
    if (round_is_past(round, since_ms + DELIVERY_TIMEOUT_MS))
        heed_refusal(round, job, round->domain);
    if (!engine_runs && round_is_past(round, since_ms + APPROVAL_TIMEOUT_MS + DELIVERY_TIMEOUT_MS))
        end_job(round, job, JOB_ON_FAILURE, initiator, NULL, CAUSE_ABANDONED, NULL);
}
