#include "runtime/resource/assignment.h"

#include <inttypes.h>
#include <stdio.h>

struct part_id assignment_name(const json_t *assignment)
{
    struct part_id name;

    snprintf(name.text, sizeof name.text, "%" PRId64 "/%s/%s/%s/%" PRId64, attempt_of(assignment),
             json_get_text(assignment, "alias"), json_get_text(assignment, "domain"),
             json_get_text_or(assignment, "role", ""), json_get_int(assignment, "index"));
    return name;
}

json_t *assignment_moved(const json_t *assignment, enum work_state state, int64_t now_ms)
{
    json_t *moved = json_copy((json_t *)assignment);

    json_set_text(moved, "state", work_state_name(state));
    json_set_int(moved, "since_ms", now_ms);
    json_object_del(moved, "progress");
    return moved;
}

json_t *assignment_failed(const json_t *assignment, enum cause cause, const char *text,
                          int64_t now_ms)
{
    json_t *failed = assignment_moved(assignment, WORK_FAILED, now_ms);

    json_set_text(failed, "cause", cause_name(cause));
    json_set_text(failed, "text", text);
    return failed;
}

enum work_state assignment_news(struct round *round, const json_t *assignment)
{
    enum work_state state = work_state_of(assignment);

    if (state == WORK_RUNNING &&
        !round_is_past(round, json_get_int(assignment, "since_ms") + RUNNING_NEWS_DELAY_MS))
        return WORK_STARTING;
    return state;
}

void assignment_stop(struct round *round, const struct doc *assignment, enum cause cause)
{
    enum work_state state = work_state_of(assignment->body);

    if (work_has_ended(state) || json_get_text(assignment->body, "stop"))
        return;

    json_t *body = work_is_under_way(state)
                       ? json_copy(assignment->body)
                       : assignment_failed(assignment->body, cause, NULL, round->now_ms);
    json_set_text(body, "stop", cause_name(cause));
    txn_update(&round->txn, assignment, body);
}

bool assignment_is_spent(const json_t *assignment, const json_t *job)
{
    return attempt_of(assignment) != attempt_of(job) && work_has_ended(work_state_of(assignment)) &&
           job_task_phase(job, json_get_text(assignment, "alias")) != TASK_SUCCEEDED;
}

enum cause assignment_obsolete(const json_t *assignment, const json_t *job)
{
    const char *alias = json_get_text(assignment, "alias");

    if (json_get_bool(job, "given_up"))
        return cause_of(json_object_get(job, "failure"));
    if (job_state_of(job) != JOB_RUNNING || attempt_of(assignment) != attempt_of(job) ||
        !task_phase_is_active(job_task_phase(job, alias)))
        return CAUSE_STOPPED;
    return job_task_dropped(job, alias, json_get_text(assignment, "domain"));
}
