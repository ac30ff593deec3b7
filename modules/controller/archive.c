#include "modules/controller/archive.h"

#include "runtime/resource/job.h"

/* All that there can be of a peer's job that never had our consent. */
static void discard(struct round *round, const char *id, const char *initiator)
{
    txn_discard(&round->txn, KIND_ORDER, id);
    txn_discard(&round->txn, KIND_CONSENT, id);
    txn_discard(&round->txn, KIND_REPORT, part_id(id, round->domain).text);
    txn_discard(&round->txn, KIND_OUTBOX, part_id(id, initiator).text);
    txn_discard(&round->txn, KIND_JOB, id);
}

static void keep_unconsented(struct round *round, const json_t *job)
{
    const char *initiator = job_initiator(job);
    json_t *before = docs_body(round->live, KIND_UNCONSENTED, initiator), *kept = json_array();
    int64_t bytes = 0;

    json_array_extend(kept, json_object_get(before, "jobs"));
    json_array_append_new(kept, json_pack("{ss sI}", "id", job_id(job), "bytes",
                                          (json_int_t)json_get_int(job, "spec_bytes")));
    JSON_FOREACH(entry, kept)
        bytes += json_get_int(entry, "bytes");
    while (json_array_size(kept) > UNCONSENTED_KEPT_MAX || bytes > UNCONSENTED_KEPT_MAX_BYTES) {
        json_t *oldest = json_array_get(kept, 0);

        discard(round, json_get_text(oldest, "id"), initiator);
        bytes -= json_get_int(oldest, "bytes");
        json_array_remove(kept, 0);
    }
    txn_ensure(&round->txn, round->live, KIND_UNCONSENTED, initiator, NULL,
               json_pack("{so}", "jobs", kept));
}

void archive_job(struct round *round, const struct doc *job)
{
    static const char *const parts[] = { KIND_ORDER, KIND_CONSENT, KIND_REPORT, KIND_ASSIGNMENT };

    DOCS_FOREACH(assignment, docs_of_parent(round->live, KIND_ASSIGNMENT, job->id))
        if (!work_has_ended(work_state_of(assignment->body)))
            return;
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        DOCS_FOREACH(part, docs_of_parent(round->live, parts[i], job->id))
            txn_archive(&round->txn, part);
    txn_archive(&round->txn, job);
    if (!text_equal(job_initiator(job->body), round->domain) &&
        consent_of(docs_body(round->live, KIND_CONSENT, job->id)) != CONSENT_GIVEN)
        keep_unconsented(round, job->body);
}
