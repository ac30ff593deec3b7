#include "modules/interconn/inbound.h"

#include "runtime/base/secret.h"
#include "runtime/resource/job_message.h"

#define LOG_MODULE "interconn"

#define refuse(why, cause, ...) (error_write(why, ERROR_REFUSED, __VA_ARGS__), (cause))

void inbound_gather(const json_t *message, struct query *query)
{
    const char *id = json_get_text(message, "job");

    if (name_is_valid(id))
        query_get(query, KIND_JOB, id);
}

static bool is_same_job(const struct round *round, const json_t *job, const json_t *message)
{
    return text_equal(json_get_text(job, "uid"), json_get_text(message, "uid")) &&
           job_party_is_paired(round->live, job, round->key);
}

static enum cause take_new_job(struct round *round, const json_t *message, struct error *why)
{
    const char *peer = round->key, *id = json_get_text(message, "job");
    json_t *spec;

    if (job_spec_parse(json_object_get(message, "spec"), &spec, why) < 0)
        return CAUSE_INVALID_JOB;

    AUTO(json_release) json_t *job = job_new(spec, json_get_text(message, "uid"), round->now_ms);
    if (!text_equal(job_id(job), id) || !text_equal(job_initiator(job), peer) ||
        !json_has_text(json_object_get(job, "parties"), round->domain))
        return refuse(why, CAUSE_INVALID_JOB, "the job is not its own, or we are no party to it");
    if (job_check_room(round->live, job, why) < 0)
        return CAUSE_TOO_MANY_JOBS;
    if (job_pin_party(round->live, job, peer, why) < 0 ||
        job_from_message(message, job, round->now_ms, why) < 0)
        return CAUSE_INVALID_JOB;
    txn_create(&round->txn, KIND_JOB, id, peer, DOC_LIVE, MOVE(job));
    round_note(round, LOG_LEVEL_INFO, TAGS(.job = id, .peer = peer), "received");
    return CAUSE_NONE;
}

/* The spec is read once, when the job first arrives: consent is given to that and nothing else. */
static enum cause take_job(struct round *round, const struct doc *stored, const json_t *message,
                           struct error *why)
{
    if (!stored)
        return take_new_job(round, message, why);
    if (!text_equal(job_initiator(stored->body), round->key) ||
        !is_same_job(round, stored->body, message))
        return refuse(why, CAUSE_DUPLICATE_JOB, "another job has that id");
    if (job_has_ended(stored->body) ||
        json_get_int(message, "sequence") <= json_get_int(stored->body, "sequence"))
        return CAUSE_NONE;

    AUTO(json_release) json_t *job = job_copy(stored->body);
    if (job_from_message(message, job, round->now_ms, why) < 0)
        return CAUSE_INVALID_JOB;
    if (job_has_ended(job)) {
        const struct doc *unsent =
            docs_get(round->live, KIND_OUTBOX, part_id(stored->id, round->key).text);
        AUTO(buf_release) struct buf text = { 0 };

        if (unsent) /* it has no more use for our report */
            txn_delete(&round->txn, unsent);
        job_describe(job, &text);
        round_note(round, LOG_LEVEL_INFO, TAGS(.job = stored->id, .peer = round->key), "%s",
                   buf_text(&text));
    }
    txn_update(&round->txn, stored, MOVE(job));
    return CAUSE_NONE;
}

/* Takes `report`. The job must be as we saw it, lest a report appear after it was archived. */
static void keep_report(struct round *round, const struct doc *job, json_t *report)
{
    txn_require(&round->txn, round->live, KIND_JOB, job->id);
    txn_ensure(&round->txn, round->live, KIND_REPORT, part_id(job->id, round->key).text, job->id,
               report);
}

static enum cause take_report(struct round *round, const struct doc *stored, const json_t *message,
                              struct error *why)
{
    json_t *report;

    if (!stored || !text_equal(job_initiator(stored->body), round->domain) ||
        !is_same_job(round, stored->body, message))
        return refuse(why, CAUSE_INVALID_JOB, "it reports on a job that we did not ask it for");
    if (job_has_ended(stored->body) ||
        json_get_int(message, "sequence") <=
            json_get_int(job_report(round->live, stored->body, round->key), "sequence"))
        return CAUSE_NONE;
    if (report_from_message(message, stored->body, round->key, &report, why) < 0)
        return CAUSE_INVALID_JOB;
    keep_report(round, stored, report);
    return CAUSE_NONE;
}

enum cause inbound_decide(struct round *round, const json_t *message, struct error *why)
{
    const char *type = json_get_text(message, "type"), *id = json_get_text(message, "job");
    const struct doc *stored = docs_get(round->live, KIND_JOB, id);

    if (!name_is_valid(id) || !hex_is_valid(json_get_text(message, "uid"), JOB_UID_BYTES))
        return refuse(why, CAUSE_INVALID_JOB, "it names no job");
    if (!stored)
        stored = docs_get(round->found, KIND_JOB, id);
    if (text_equal(type, MESSAGE_JOB))
        return take_job(round, stored, message, why);
    if (text_equal(type, MESSAGE_REPORT))
        return take_report(round, stored, message, why);
    return refuse(why, CAUSE_INVALID_JOB, "its type is unknown");
}

void inbound_refusal(struct round *round, const json_t *our_message, enum cause cause)
{
    const struct doc *job = docs_get(round->live, KIND_JOB, json_get_text(our_message, "job"));

    if (job && !job_has_ended(job->body) && text_equal(job_initiator(job->body), round->domain))
        keep_report(round, job,
                    json_pack("{sI ss ss s{}}", "sequence", (json_int_t)INT64_MAX, "consent",
                              consent_name(CONSENT_UNABLE), "cause", cause_name(cause), "tasks"));
}
