#include "runtime/resource/job.h"

#include "runtime/resource/peer.h"

#define DEFINE_STATE_NAMES(type, count, ...)                              \
    static const char *const type##_names[(count) + 1] = { __VA_ARGS__ }; \
    const char *type##_name(enum type state)                              \
    {                                                                     \
        return type##_names[state];                                       \
    }                                                                     \
    enum type type##_parse(const char *name)                              \
    {                                                                     \
        int index = text_index(name, type##_names, count);                \
        return index < 0 ? (count) : (enum type)index;                    \
    }

/* These names are in the store and on the wire. Those of a job's states are Kuscia's. */
/* clang-format off */
DEFINE_STATE_NAMES(job_state, JOB_STATE_COUNT,
    [JOB_PENDING] = "Pending", [JOB_AWAITING_APPROVAL] = "AwaitingApproval",
    [JOB_RUNNING] = "Running", [JOB_SUCCEEDED] = "Succeeded", [JOB_FAILED] = "Failed",
    [JOB_REJECTED] = "ApprovalReject", [JOB_CANCELLED] = "Cancelled")
DEFINE_STATE_NAMES(task_phase, TASK_PHASE_COUNT,
    [TASK_WAITING] = "waiting", [TASK_RESERVING] = "reserving", [TASK_RUNNING] = "running",
    [TASK_FAILING] = "failing", [TASK_SUCCEEDED] = "succeeded", [TASK_FAILED] = "failed")
DEFINE_STATE_NAMES(consent, CONSENT_COUNT,
    [CONSENT_AWAITING] = "awaiting", [CONSENT_GIVEN] = "given", [CONSENT_REJECTED] = "rejected",
    [CONSENT_UNABLE] = "unable")
DEFINE_STATE_NAMES(work_state, WORK_STATE_COUNT,
    [WORK_QUEUED] = "queued", [WORK_RESERVED] = "reserved", [WORK_STARTING] = "starting",
    [WORK_RUNNING] = "running", [WORK_SUCCEEDED] = "succeeded", [WORK_FAILED] = "failed")
DEFINE_STATE_NAMES(job_request, JOB_REQUEST_COUNT,
    [REQUEST_STOP] = "stop", [REQUEST_CANCEL] = "cancel")
/* clang-format on */

json_t *job_new(json_t *spec, const char *uid, int64_t now_ms)
{
    json_t *job = json_pack("{ss so so si sI s{} s{}}", "uid", uid, "spec", spec, "parties",
                            job_spec_parties(spec), "sequence", 0, "created_ms", (json_int_t)now_ms,
                            "fingerprints", "tasks");

    json_set_int(job, "spec_bytes", (int64_t)json_dumpb(spec, NULL, 0, JSON_COMPACT));
    job_set_state(job, JOB_PENDING, now_ms);
    JSON_FOREACH(task, job_tasks(job))
        job_set_phase(job, json_get_text(task, "alias"), TASK_WAITING, NULL, now_ms);
    return job;
}

void job_set_state(json_t *job, enum job_state state, int64_t now_ms)
{
    if (job_state_of(job) == state)
        return;
    json_set_text(job, "state", job_state_name(state));
    if (state == JOB_RUNNING)
        json_set_int(job, "started_ms", now_ms);
    if (job_state_is_end(state))
        json_set_int(job, "ended_ms", now_ms);
}

void job_set_phase(json_t *job, const char *alias, enum task_phase phase, const char *turn,
                   int64_t now_ms)
{
    bool same = job_task_phase(job, alias) == phase;
    json_int_t since_ms = same ? json_get_int(job_task_status(job, alias), "since_ms") : now_ms;

    json_object_set_new(json_object_get(job, "tasks"), alias,
                        json_pack("{ss ss* sI}", "phase", task_phase_name(phase), "turn", turn,
                                  "since_ms", since_ms));
}

json_t *job_copy(const json_t *job)
{
    json_t *copy = json_copy((json_t *)job);

    json_object_set_new(copy, "tasks", json_copy(json_object_get(job, "tasks")));
    return copy;
}

const char *job_id(const json_t *job)
{
    return json_get_text(json_object_get(job, "spec"), "job_id");
}

const char *job_initiator(const json_t *job)
{
    return json_get_text(json_object_get(job, "spec"), "initiator");
}

json_t *job_tasks(const json_t *job)
{
    return json_object_get(json_object_get(job, "spec"), "tasks");
}

enum job_state job_state_of(const json_t *job)
{
    return job_state_parse(json_get_text(job, "state"));
}

bool job_state_is_end(enum job_state state)
{
    return state == JOB_SUCCEEDED || state == JOB_FAILED || state == JOB_REJECTED ||
           state == JOB_CANCELLED;
}

bool job_has_ended(const json_t *job)
{
    return job_state_is_end(job_state_of(job));
}

json_t *job_task_status(const json_t *job, const char *alias)
{
    return json_object_get(json_object_get(job, "tasks"), alias);
}

enum task_phase job_task_phase(const json_t *job, const char *alias)
{
    return task_phase_parse(json_get_text(job_task_status(job, alias), "phase"));
}

int job_check_room(const struct docs *live, const json_t *job, struct error *err)
{
    const struct map *open = docs_of_parent(live, KIND_JOB, job_initiator(job));
    int64_t bytes = json_get_int(job, "spec_bytes");

    DOCS_FOREACH(other, open)
        bytes += json_get_int(other->body, "spec_bytes");
    if (open->count >= JOBS_OPEN_MAX || bytes > JOBS_OPEN_MAX_BYTES)
        return error_set(err, ERROR_LIMIT,
                         "%s has %zu unfinished jobs here; the limit is %d, or %d MiB in all",
                         job_initiator(job), open->count, JOBS_OPEN_MAX, JOBS_OPEN_MAX_BYTES >> 20);
    return 0;
}

void job_describe(const json_t *job, struct buf *out)
{
    json_t *failure = json_object_get(job, "failure");
    const char *task = json_get_text(failure, "task"), *reason = json_get_text(failure, "reason");
    enum cause cause = cause_of(failure);

    buf_append_text(out, job_state_name(job_state_of(job)));
    if (failure)
        buf_printf(out, " at %s", json_get_text(failure, "party"));
    if (task)
        buf_printf(out, ", in task %s", task);
    if (cause != CAUSE_NONE)
        buf_printf(out, ": %s (%s)", cause_describe(cause), cause_name(cause));
    if (reason)
        buf_printf(out, "; its reason: %s", reason);
}

const char *job_of_doc(const struct doc *doc)
{
    static const char *const parts[] = { KIND_ORDER, KIND_CONSENT, KIND_REPORT, KIND_ASSIGNMENT,
                                         KIND_OUTBOX };

    if (text_equal(doc->kind, KIND_JOB))
        return doc->id;
    return text_index(doc->kind, parts, ARRAY_SIZE(parts)) >= 0 ? doc->parent : NULL;
}

const char *job_pinned_key(const json_t *job, const char *peer)
{
    return json_get_text(json_object_get(job, "fingerprints"), peer);
}

int job_pin_party(const struct docs *live, json_t *job, const char *peer, struct error *err)
{
    const char *fingerprint;

    if (peer_fingerprint(live, peer, &fingerprint, err) < 0)
        return -1;
    json_set_text(json_object_get(job, "fingerprints"), peer, fingerprint);
    return 0;
}

bool job_party_is_paired(const struct docs *live, const json_t *job, const char *peer)
{
    return peer_has_key(live, peer, job_pinned_key(job, peer));
}

json_t *job_report(const struct docs *docs, const json_t *job, const char *domain)
{
    return docs_body(docs, KIND_REPORT, part_id(job_id(job), domain).text);
}

enum consent consent_of(const json_t *consent_or_report)
{
    return consent_parse(json_get_text(consent_or_report, "consent"));
}

json_t *report_task(const json_t *report, const char *alias)
{
    return json_object_get(json_object_get(report, "tasks"), alias);
}

enum work_state work_state_of(const json_t *assignment_or_report_task)
{
    return work_state_parse(json_get_text(assignment_or_report_task, "state"));
}

enum cause cause_of(const json_t *object)
{
    return cause_parse(json_get_text(object, "cause"));
}

enum job_request job_request_of(const json_t *order_or_report)
{
    return job_request_parse(json_get_text(order_or_report, "request"));
}

bool work_has_ended(enum work_state state)
{
    return state == WORK_SUCCEEDED || state == WORK_FAILED;
}

bool work_holds_room(enum work_state state)
{
    return state == WORK_RESERVED || state == WORK_STARTING || state == WORK_RUNNING;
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

void txn_post(struct txn *txn, const json_t *job, const char *peer, json_t *message)
{
    txn_overwrite(txn, KIND_OUTBOX, part_id(job_id(job), peer).text, job_id(job),
                  json_pack("{ss ss so}", "peer", peer, "fingerprint", job_pinned_key(job, peer),
                            "message", message));
}
