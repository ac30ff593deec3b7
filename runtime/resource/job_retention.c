#include "runtime/resource/job_retention.h"

#include "runtime/resource/job_file.h"

static int64_t job_kept_ms(const struct config *config)
{
    return config->expire_jobs ? config->job_kept_hours * HOUR_MS : 0;
}

static struct lifetime job_lifetime(const struct round *round, const struct doc *job)
{
    int64_t ended_ms =
        job_has_ended(job->body) ? json_get_int(job->body, "ended_ms") : round->now_ms;
    bool has_mail = docs_of_parent(round->live, KIND_OUTBOX, job->id)->count > 0;

    return (struct lifetime){
        .born_ms = json_get_int(job->body, "created_ms"),
        .idle_ms = ended_ms,
        .is_in_use = job->live || (has_mail && round->now_ms - ended_ms < UNDELIVERED_KEPT_MS),
    };
}

static void remove_jobs(UNUSED void *arg, struct round *round, const struct docs *expired)
{
    jobs_expire(round, expired);
}

const struct expiry_rules job_expiry_rules = { "node",       KIND_JOB,    job_kept_ms,
                                               job_lifetime, remove_jobs, KIND_LITTER };

static int64_t tombstone_kept_ms(UNUSED const struct config *config)
{
    return TOMBSTONE_KEPT_MS;
}

static struct lifetime tombstone_lifetime(UNUSED const struct round *round, const struct doc *doc)
{
    int64_t deleted_ms = json_get_int(doc->body, "deleted_ms");

    return (struct lifetime){ .born_ms = deleted_ms, .idle_ms = deleted_ms };
}

static void remove_tombstones(UNUSED void *arg, struct round *round, const struct docs *expired)
{
    DOCS_FOREACH(tombstone, docs_of_kind(expired, KIND_TOMBSTONE))
        txn_delete_if_unchanged(&round->txn, tombstone);
}

const struct expiry_rules tombstone_expiry_rules = { "node", KIND_TOMBSTONE, tombstone_kept_ms,
                                                     tombstone_lifetime, remove_tombstones };
