#include "modules/datamesh/consent.h"

#include "modules/datamesh/finders.h"
#include "modules/datamesh/grant_cover.h"
#include "runtime/resource/app.h"
#include "runtime/resource/job.h"
#include "runtime/resource/table.h"

#define LOG_MODULE "datamesh"

/* The job, if it still needs a decision. */
static const struct doc *undecided_job(const struct round *round)
{
    const struct doc *job = docs_get(round->live, KIND_JOB, round->key);
    enum consent consent = consent_of(docs_body(round->live, KIND_CONSENT, round->key));
    json_t *order = docs_body(round->live, KIND_ORDER, round->key);

    if (!job || job_has_ended(job->body) || job_request_of(order) != JOB_REQUEST_COUNT)
        return NULL;
    return consent == CONSENT_COUNT || consent == CONSENT_AWAITING ? job : NULL;
}

void consent_gather(const struct round *round, struct query *query)
{
    const struct doc *job = undecided_job(round);
    AUTO(json_release) json_t *asked = json_object();

    JSON_FOREACH(task, job ? job_tasks(job->body) : NULL) {
        json_t *party = task_party(task, round->domain);

        JSON_FOREACH(input, json_object_get(party, "inputs")) {
            const char *table = json_get_text(input, "table");

            if (json_object_get(asked, table))
                continue;
            json_object_set_new(asked, table, json_true());
            query_get(query, KIND_TABLE, table);
            query_list(query, KIND_GRANT, table, 0, QUERY_MAX_DOCS);
        }
        JSON_FOREACH(output, json_object_get(party, "outputs"))
            query_get(query, KIND_TABLE, json_get_text(output, "table"));
    }
}

/* Adds the task's input to `pins`. */
static enum cause check_task(const struct round *round, const json_t *job, const json_t *task,
                             struct map *finders, json_t *pins, struct error *err)
{
    const struct app *app = app_find(json_get_text(task, "app_image"));
    AUTO(app_run_release) struct app_run run = { 0 };
    const struct doc *table;
    size_t position;

    if (!app) {
        error_set(err, ERROR_NOT_FOUND, "there is no app %s", json_get_text(task, "app_image"));
        return CAUSE_APP_MISSING;
    }
    if (app->plan(task, job_initiator(job), round->domain, &run, err) < 0)
        return CAUSE_INVALID_JOB;
    if (table_find(round->found, run.input, &table, err) < 0)
        return CAUSE_DATA_MISSING;
    JSON_FOREACH(column, run.columns) {
        if (column_finder_find(finder_for(finders, table), json_string_value(column), &position,
                               err) < 0) {
            error_prefix(err, "table %s", table->id);
            return CAUSE_COLUMN_MISSING;
        }
    }
    if (docs_get(round->found, KIND_TABLE, run.output)) {
        error_set(err, ERROR_EXISTS, "table %s exists already", run.output);
        return CAUSE_OUTPUT_EXISTS;
    }
    json_set_text(pins, table->id, table_pin(table).text);
    return CAUSE_NONE;
}

/* The consent for a job that is allowed: given, unless something that it needs is not here. */
static json_t *check_job(struct round *round, const json_t *job, const char *basis)
{
    AUTO(finders_release) struct map finders = { 0 };
    AUTO(json_release) json_t *pins = json_object();
    struct error err;

    JSON_FOREACH(task, job_tasks(job)) {
        const char *alias = json_get_text(task, "alias");
        enum cause cause = task_party(task, round->domain)
                               ? check_task(round, job, task, &finders, pins, &err)
                               : CAUSE_NONE;

        if (cause != CAUSE_NONE) {
            round_note(round, LOG_LEVEL_WARN, TAGS(.job = round->key, .task = alias),
                       "cannot run: %s", err.message);
            return json_pack("{ss ss ss so}", "consent", consent_name(CONSENT_UNABLE), "task",
                             alias, "cause", cause_name(cause), "text", json_text(err.message));
        }
    }
    round_note(round, LOG_LEVEL_INFO, TAGS(.job = round->key), "allowed by %s", basis);
    return json_pack("{ss ss sO}", "consent", consent_name(CONSENT_GIVEN), "basis", basis, "tables",
                     pins);
}

static json_t *decide_by_grants(struct round *round, const json_t *job)
{
    AUTO(json_release) json_t *uses = grants_cover(round, job);

    if (!uses) {
        if (!docs_get(round->live, KIND_CONSENT, round->key))
            round_note(round, LOG_LEVEL_WARN, TAGS(.job = round->key, .peer = job_initiator(job)),
                       "no grant covers it, so it awaits approval; see `sotto job show %s`",
                       round->key);
        return json_pack("{ss}", "consent", consent_name(CONSENT_AWAITING));
    }

    json_t *consent = check_job(round, job, "grant");
    if (consent_of(consent) == CONSENT_GIVEN) {
        grants_spend(round, uses);
        json_object_set(consent, "grants", uses);
    }
    return consent;
}

void consent_decide(struct round *round)
{
    const struct doc *job = undecided_job(round);
    const struct doc *order = docs_get(round->live, KIND_ORDER, round->key);
    json_t *verdict = order ? json_object_get(order->body, "approved") : NULL, *consent;

    if (!job)
        return;
    if (text_equal(job_initiator(job->body), round->domain))
        consent = check_job(round, job->body, "ownership");
    else if (json_is_true(verdict))
        consent = check_job(round, job->body, "approval");
    else if (verdict)
        consent = json_pack("{ss}", "consent", consent_name(CONSENT_REJECTED));
    else
        consent = decide_by_grants(round, job->body);

    txn_ensure(&round->txn, round->live, KIND_CONSENT, job->id, job->id, consent);
    if (!txn_is_empty(&round->txn)) {
        txn_require(&round->txn, round->live, KIND_JOB, job->id);
        txn_require(&round->txn, round->live, KIND_ORDER, job->id);
    }
}
