#include "modules/agent/clearance.h"

#include "runtime/resource/job.h"
#include "runtime/resource/table.h"

static json_t *task_of(const struct round *round, const struct doc *assignment)
{
    json_t *job = docs_body(round->live, KIND_JOB, assignment->parent);

    return job_spec_task(json_object_get(job, "spec"), json_get_text(assignment->body, "alias"));
}

void clearance_gather(const struct round *round, const struct doc *assignment, struct query *query)
{
    json_t *consent = docs_body(round->live, KIND_CONSENT, assignment->parent), *uses;
    json_t *party = task_party(task_of(round, assignment), round->domain);
    const char *grant;

    JSON_FOREACH(input, json_object_get(party, "inputs"))
        query_get(query, KIND_TABLE, json_get_text(input, "table"));
    json_object_foreach(json_object_get(consent, "grants"), grant, uses)
        query_get(query, KIND_GRANT, grant);
}

static enum cause check_data(const struct round *round, const json_t *consent,
                             struct clearance *clearance, struct error *err)
{
    const char *name = clearance->run.input, *grant;
    json_t *uses;

    json_object_foreach(json_object_get(consent, "grants"), grant, uses) {
        if (!grant_is_in_force(docs_body(round->found, KIND_GRANT, grant), round->now_ms)) {
            error_set(err, ERROR_REFUSED, "%s has been revoked, or has expired", grant);
            return CAUSE_GRANT_ENDED;
        }
    }
    if (table_find(round->found, name, &clearance->table, err) < 0)
        return CAUSE_DATA_MISSING;
    if (!text_equal(table_pin(clearance->table).text,
                    json_get_text(json_object_get(consent, "tables"), name))) {
        error_set(err, ERROR_CONFLICT, "table %s is no longer the one that the job was allowed",
                  name);
        return CAUSE_DATA_MISSING;
    }
    return CAUSE_NONE;
}

enum cause clearance_check(const struct round *round, const struct doc *assignment,
                           struct clearance *out, struct error *err)
{
    json_t *consent = docs_body(round->live, KIND_CONSENT, assignment->parent);
    json_t *task = task_of(round, assignment);

    out->job = docs_body(round->live, KIND_JOB, assignment->parent);
    out->alias = json_get_text(task, "alias");
    out->app = app_find(json_get_text(task, "app_image"));
    if (!out->app || consent_of(consent) != CONSENT_GIVEN ||
        out->app->plan(task, job_initiator(out->job), round->domain, &out->run, err) < 0 ||
        !job_party_is_paired(round->live, out->job, out->run.partner)) {
        error_set(err, ERROR_REFUSED, "this node has not consented to the task");
        return CAUSE_INVALID_JOB;
    }
    return check_data(round, consent, out, err);
}

void clearance_release(struct clearance *clearance)
{
    app_run_release(&clearance->run);
}
