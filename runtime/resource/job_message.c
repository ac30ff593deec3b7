#include "runtime/resource/job_message.h"

#include <string.h>

static json_t *envelope(const char *type, const json_t *job, const json_t *sequenced)
{
    return json_pack("{ss ss sO sO}", "type", type, "job", job_id(job), "uid",
                     json_object_get(job, "uid"), "sequence",
                     json_object_get(sequenced, "sequence"));
}

json_t *job_to_message(const json_t *job)
{
    json_t *message = envelope(MESSAGE_JOB, job, job), *tasks = json_object();

    json_copy_fields(message, job, (const char *[]){ "spec", "state", "failure", NULL });
    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");
        json_t *status = json_object();

        json_copy_fields(status, job_task_status(job, alias),
                         (const char *[]){ "phase", "turn", NULL });
        json_object_set_new(tasks, alias, status);
    }
    json_object_set_new(message, "tasks", tasks);
    return message;
}

json_t *report_to_message(const json_t *job, const json_t *report)
{
    json_t *message = envelope(MESSAGE_REPORT, job, report);

    json_copy_fields(
        message, report,
        (const char *[]){ "consent", "cause", "task", "reason", "request", "tasks", NULL });
    return message;
}

/* The "cause", "task" and "reason" of a failure or a refusal. */
static int read_explanation(const json_t *from, const json_t *job, json_t *to, struct error *err)
{
    const char *alias = json_get_text(from, "task"), *reason = json_get_text(from, "reason");

    if (alias && !job_task_status(job, alias))
        return error_set(err, ERROR_INVALID, "it names a task that the job does not have");
    if (reason && strlen(reason) > JOB_REASON_MAX_BYTES)
        return error_set(err, ERROR_LIMIT, "its reason is over %d bytes", JOB_REASON_MAX_BYTES);
    json_set_text(to, "cause", cause_name(cause_of(from)));
    json_set_text(to, "task", alias);
    json_set_text(to, "reason", reason);
    return 0;
}

static int read_failure(const json_t *from, json_t *job, struct error *err)
{
    const char *party = json_get_text(from, "party");

    if (!json_has_text(json_object_get(job, "parties"), party))
        return error_set(err, ERROR_INVALID, "its failure names no party of the job");

    json_t *failure = json_pack("{ss}", "party", party);
    json_object_set_new(job, "failure", failure);
    return read_explanation(from, job, failure, err);
}

int job_from_message(const json_t *message, json_t *job, int64_t now_ms, struct error *err)
{
    enum job_state state = job_state_of(message);
    json_t *failure = json_object_get(message, "failure");

    if (state == JOB_STATE_COUNT)
        return error_set(err, ERROR_INVALID, "its state is unknown");
    if (job_state_of(job) == JOB_RUNNING && state != JOB_RUNNING && !job_state_is_end(state))
        return error_set(err, ERROR_INVALID, "it takes a running job back to before its start");
    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");
        const char *turn = json_get_text(job_task_status(message, alias), "turn");
        enum task_phase phase = job_task_phase(message, alias);

        if (phase == TASK_PHASE_COUNT || (phase == TASK_RESERVING && !task_party(task, turn)))
            return error_set(err, ERROR_INVALID, "the state of task %s is unknown", alias);
        job_set_phase(job, alias, phase, phase == TASK_RESERVING ? turn : NULL, now_ms);
    }
    if (failure && job_state_is_end(state) && read_failure(failure, job, err) < 0)
        return -1;
    job_set_state(job, state, now_ms);
    json_set_int(job, "sequence", json_get_int(message, "sequence"));
    return 0;
}

int report_from_message(const json_t *message, const json_t *job, const char *domain, json_t **out,
                        struct error *err)
{
    json_t *tasks = json_object();
    AUTO(json_release)
    json_t *report =
        json_pack("{sI ss* ss* so}", "sequence", (json_int_t)json_get_int(message, "sequence"),
                  "consent", consent_name(consent_of(message)), "request",
                  job_request_name(job_request_of(message)), "tasks", tasks);

    if (read_explanation(message, job, report, err) < 0)
        return -1;
    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");
        json_t *entry = report_task(message, alias);

        if (!entry)
            continue;
        if (!task_party(task, domain) || work_state_of(entry) == WORK_STATE_COUNT)
            return error_set(err, ERROR_INVALID, "its entry for task %s is not valid", alias);
        json_object_set_new(tasks, alias,
                            json_pack("{ss ss*}", "state", work_state_name(work_state_of(entry)),
                                      "cause", cause_name(cause_of(entry))));
    }
    *out = MOVE(report);
    return 0;
}
