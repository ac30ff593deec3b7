/* Submitting a job, and the owner's orders about one. The controller carries them out. */
#include <string.h>

#include "modules/api/routes.h"
#include "runtime/base/clock.h"
#include "runtime/base/secret.h"
#include "runtime/resource/job.h"

int gather_job(const json_t *params, struct query *query, struct error *err)
{
    const char *id;

    if (api_name(params, "job_id", &id, err) < 0)
        return -1;
    query_get(query, KIND_JOB, id);
    return 0;
}

int job_find(const struct api_request *request, const struct doc **out, struct error *err)
{
    const char *id = json_get_text(request->params, "job_id");
    const struct doc *job = docs_get(store_live(request->node->store), KIND_JOB, id);

    *out = job ? job : docs_get(&request->found, KIND_JOB, id);
    if (!*out)
        return error_set(err, ERROR_NOT_FOUND, "there is no job %s; `sotto job ls` lists them", id);
    return 0;
}

static int check_submission(const struct api_request *request, json_t *job, struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    const char *domain = request->node->config->domain;

    if (!text_equal(job_initiator(job), domain))
        return error_set(err, ERROR_INVALID, "initiator must be this node's domain, %s", domain);
    if (docs_get(&request->found, KIND_JOB, job_id(job)))
        return error_set(err, ERROR_EXISTS, "job %s exists already", job_id(job));
    if (job_check_room(live, job, err) < 0)
        return -1;
    JSON_FOREACH(party, json_object_get(job, "parties"))
        if (!text_equal(json_string_value(party), domain) &&
            job_pin_party(live, job, json_string_value(party), err) < 0)
            return -1;
    return 0;
}

int route_job_create(struct api_request *request, struct error *err)
{
    const struct config *config = request->node->config;
    struct txn txn = { 0 };
    json_t *spec;

    if (config->mode != MODE_AUTONOMY)
        return error_set(err, ERROR_REFUSED, "only an autonomy node runs jobs, and this is a %s",
                         mode_name(config->mode));
    if (job_spec_parse(request->params, &spec, err) < 0)
        return -1;

    AUTO(json_release) json_t *job = job_new(spec, hex_random(JOB_UID_BYTES).text, clock_wall_ms());
    if (check_submission(request, job, err) < 0)
        return -1;
    txn_create(&txn, KIND_JOB, job_id(job), config->domain, DOC_LIVE, json_incref(job));
    api_commit(request, &txn, json_pack("{ss}", "job_id", job_id(job)), "submitted");
    return 0;
}

/* Takes `value`. */
static int add_order(struct api_request *request, const struct doc *job, const char *key,
                     json_t *value, const char *note, struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    const char *reason = json_get_text_or(request->params, "reason", "");
    json_t *before = docs_body(live, KIND_ORDER, job->id);
    AUTO(json_release) json_t *order = before ? json_copy(before) : json_object();
    struct txn txn = { 0 };

    json_object_set_new(order, key, value);
    if (strlen(reason) > JOB_REASON_MAX_BYTES)
        return error_set(err, ERROR_INVALID, "the reason is over %d bytes", JOB_REASON_MAX_BYTES);
    if (*reason && !json_is_true(value)) /* it goes to the other parties */
        json_set_text(order, "reason", reason);
    txn_require(&txn, live, KIND_JOB, job->id);
    txn_require(&txn, live, KIND_CONSENT, job->id);
    txn_ensure(&txn, live, KIND_ORDER, job->id, job->id, MOVE(order));
    api_commit(request, &txn, json_pack("{ss}", "job_id", job->id), "%s by the owner", note);
    return 0;
}

/* As in Kuscia, asking a job that has ended to end is no error. */
static int order_end(struct api_request *request, enum job_request what, const char *note,
                     struct error *err)
{
    const struct doc *job;

    if (job_find(request, &job, err) < 0)
        return -1;
    if (!job_has_ended(job->body))
        return add_order(request, job, "request", json_string(job_request_name(what)), note, err);
    api_succeed(request, json_pack("{ss}", "job_id", job->id));
    return 0;
}

int route_job_stop(struct api_request *request, struct error *err)
{
    return order_end(request, REQUEST_STOP, "stopped", err);
}

int route_job_cancel(struct api_request *request, struct error *err)
{
    return order_end(request, REQUEST_CANCEL, "cancelled", err);
}

static int read_verdict(const json_t *params, bool *out_approved, struct error *err)
{
    const char *name = json_get_text(params, "result");
    int64_t number = json_get_int(params, "result");

    *out_approved = number == 1 || text_equal(name, "APPROVE_RESULT_ACCEPT");
    if (!*out_approved && number != 2 && !text_equal(name, "APPROVE_RESULT_REJECT"))
        return error_set(err, ERROR_INVALID,
                         "result must be APPROVE_RESULT_ACCEPT or APPROVE_RESULT_REJECT");
    return 0;
}

int route_job_approve(struct api_request *request, struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    const struct doc *job;
    bool approved;

    if (read_verdict(request->params, &approved, err) < 0 || job_find(request, &job, err) < 0)
        return -1;
    if (job_has_ended(job->body) ||
        consent_of(docs_body(live, KIND_CONSENT, job->id)) != CONSENT_AWAITING ||
        docs_get(live, KIND_ORDER, job->id))
        return error_set(err, ERROR_REFUSED, "job %s does not await this node's approval", job->id);
    return add_order(request, job, "approved", json_boolean(approved),
                     approved ? "approved" : "rejected", err);
}
