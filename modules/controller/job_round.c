#include "modules/controller/job_round.h"

#include "modules/controller/archive.h"
#include "modules/controller/lifecycle.h"
#include "modules/controller/party.h"
#include "runtime/resource/job_message.h"

#define LOG_MODULE "controller"

static void note_state(struct round *round, const json_t *job)
{
    AUTO(buf_release) struct buf text = { 0 };
    bool failed = json_object_get(job, "failure") != NULL;

    job_describe(job, &text);
    round_note(round, failed ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, TAGS(.job = job_id(job)), "%s",
               buf_text(&text));
}

/* The others hear of a job only once our own checks have passed. */
static void announce(struct round *round, json_t *job, const json_t *before)
{
    bool announced = json_get_int(before, "sequence") > 0;
    bool checked = consent_of(job_report(round->live, job, round->domain)) == CONSENT_GIVEN;

    if (announced ? json_equal(job, before) : !checked || job_has_ended(job))
        return;
    json_set_int(job, "sequence", json_get_int(before, "sequence") + 1);
    JSON_FOREACH(party, json_object_get(job, "parties"))
        if (!text_equal(json_string_value(party), round->domain))
            txn_post(&round->txn, job, json_string_value(party), job_to_message(job));
}

void job_round_decide(struct round *round)
{
    const struct doc *stored = docs_get(round->live, KIND_JOB, round->key);

    if (!stored)
        return;

    AUTO(json_release) json_t *job = job_copy(stored->body);
    bool initiates = text_equal(job_initiator(job), round->domain);
    if (initiates) {
        lifecycle_advance(round, job);
        announce(round, job, stored->body);
    } else {
        lifecycle_watch_initiator(round, job);
    }
    if (job_state_of(job) != job_state_of(stored->body))
        note_state(round, job);
    txn_ensure(&round->txn, round->live, KIND_JOB, stored->id, stored->parent, json_incref(job));

    party_direct(round, job);
    const json_t *report = party_report(round, job);
    if (report && !initiates && !job_has_ended(job))
        txn_post(&round->txn, job, job_initiator(job), report_to_message(job, report));
    if (txn_is_empty(&round->txn) && job_has_ended(job))
        archive_job(round, stored);
}
