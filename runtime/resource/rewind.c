#include "runtime/resource/rewind.h"

#include "runtime/resource/assignment.h"
#include "runtime/resource/job_message.h"
#include "runtime/resource/order.h"
#include "runtime/resource/peer.h"

/* No counter gains one a millisecond, so this also passes an earlier restore of the same backup. */
static int64_t leap(const struct round *round, int64_t counter)
{
    return MAX(MAX(round->now_ms, SEQUENCE_RESTORED_MIN), counter + 1);
}

/* A copy. `body` may be NULL. */
static json_t *leapt(const struct round *round, const json_t *body)
{
    json_t *copy = body ? json_copy((json_t *)body) : json_object();

    json_set_int(copy, "sequence", leap(round, json_get_int(body, "sequence")));
    return copy;
}

/* The kind of part in which this node answers a job's source; NULL at its authority. */
static const char *answer_kind(const struct round *round, const json_t *job)
{
    if (!job_source(job))
        return NULL;
    return round->config->mode == MODE_LITE ? KIND_STATUS : KIND_REPORT;
}

static json_t *part_new(const char *kind, const char *id, json_t *body)
{
    return json_pack("{ss ss so}", "kind", kind, "id", id, "body", body);
}

/* All of a job's parts as its history lists them. Those that we number have leapt. */
static json_t *leapt_parts(const struct round *round, const struct job_file *file)
{
    const char *answer = answer_kind(round, file->job);
    struct part_id own = part_id(file->doc->id, round->domain);
    json_t *parts = json_array();

    for (const char *const *kind = job_part_kinds; *kind; kind++) {
        bool is_ours = text_equal(*kind, KIND_BRIEF) || text_equal(*kind, answer);

        DOCS_FOREACH(part, docs_of_parent(file->parts, *kind, file->doc->id))
            json_array_append_new(
                parts, part_new(*kind, part->id,
                                is_ours ? leapt(round, part->body) : json_incref(part->body)));
    }
    /* The first answer may have been given after the backup. */
    if (answer && !docs_get(file->parts, answer, own.text))
        json_array_append_new(parts, part_new(answer, own.text, leapt(round, NULL)));
    return parts;
}

static json_t *cancellation(const struct round *round, const struct job_file *file)
{
    const json_t *before = job_part(file->parts, KIND_ORDER, file->job, round->domain);
    json_t *order = before ? json_copy((json_t *)before) : json_object();

    json_set_text(order, "speaker", peer_own_id(round->live, round->domain));
    json_set_int(order, "serial", leap(round, json_get_int(before, "serial")));
    json_set_int(order, "since_ms", round->now_ms);
    if (job_request_of(before) != REQUEST_DELETE) {
        json_set_text(order, "request", job_request_name(REQUEST_CANCEL));
        json_set_text(order, "reason", REWIND_REASON);
    }
    return order;
}

void rewind_live_job(struct round *round, const struct job_file *file)
{
    AUTO(json_release) json_t *parts = leapt_parts(round, file);
    const char *id = file->doc->id;

    JSON_FOREACH(part, parts) {
        const char *kind = json_get_text(part, "kind");
        json_t *body = json_object_get(part, "body");
        bool is_at_work = text_equal(kind, KIND_ASSIGNMENT) && !work_has_ended(work_state_of(body));

        /* A lite that has reported a replica's end will not do so again. */
        txn_overwrite(
            &round->txn, kind, json_get_text(part, "id"), id,
            is_at_work ? assignment_failed(body, CAUSE_NODE_RESTARTED, REWIND_REASON, round->now_ms)
                       : json_incref(body));
    }
    if (!job_source(file->job))
        txn_update(&round->txn, file->doc, leapt(round, file->job));
    if (!job_state_is_final(job_state_of(file->job)))
        txn_overwrite(&round->txn, KIND_ORDER, part_id(id, round->domain).text, id,
                      cancellation(round, file));
}

void rewind_failed_job(struct round *round, const struct job_file *file)
{
    json_t *job = job_source(file->job) ? job_copy(file->job) : leapt(round, file->job);

    if (job_source(job)) {
        const char *speaker = peer_own_id(round->live, round->domain);
        json_t *before = json_object_get(job, "heeded");
        json_t *heeded = before ? json_copy(before) : json_object();

        /* The owner's next request is numbered from here. */
        json_set_int(heeded, speaker, leap(round, json_get_int(before, speaker)));
        json_object_set_new(job, "heeded", heeded);
        json_object_set_new(job, "restored", json_true());
    }
    txn_update(&round->txn, file->doc, job);
    if (file->history)
        txn_update(&round->txn, file->history,
                   json_pack("{so}", "parts", leapt_parts(round, file)));
}

void rewind_serving(struct round *round, const struct doc *serving)
{
    json_t *body = leapt(round, serving->body);

    /* Each peer is then told again, under the new numbers. */
    json_object_set_new(body, "sent", json_object());
    txn_update(&round->txn, serving, body);
}
