/* What a serving's initiator may do with it. A lite leaves all of this to its master. */
#include "modules/api/routes.h"
#include "runtime/base/secret.h"
#include "runtime/resource/peer.h"
#include "runtime/resource/submission.h"
#include "runtime/serving/message.h"
#include "runtime/serving/version.h"

/* Takes `serving`, and checks it against the apps of the parties that we are the control plane of.
 */
static int store(struct api_request *request, struct round *round, json_t *serving,
                 const char *verb, struct error *err)
{
    AUTO(json_release) json_t *taken = serving;

    JSON_FOREACH(party, serving_parties(serving)) {
        AUTO(json_release) json_t *version = NULL;

        if (party_is_served(round, party) &&
            version_make(round->live, serving, party, &version, err) < 0)
            return error_prefix(err, "parties[%zu]", party_index);
    }
    if (serving_store(round, serving, err) < 0)
        return -1;
    api_commit(request, &round->txn,
               json_pack("{ss sI}", "serving_id", serving_id(serving), "generation",
                         (json_int_t)generation_of(serving)),
               "%s serving %s", verb, serving_id(serving));
    return 0;
}

int route_serving_create(struct api_request *request, struct error *err)
{
    AUTO(round_release) struct round round = node_round(request->node, NULL, NULL);
    AUTO(json_release) json_t *spec = NULL;

    if (serving_spec_parse(request->params, &spec, err) < 0)
        return -1;
    if (round.config->mode == MODE_LITE)
        return api_pass_to_master(request, err);
    if (submission_check_initiator(&round, json_get_text(spec, "initiator"), request->lite, err) <
        0)
        return -1;
    JSON_FOREACH(party, json_object_get(spec, "parties"))
        if (submission_check_party(&round, party_domain(party), err) < 0)
            return error_prefix(err, "parties[%zu]: domain_id", party_index);
    if (docs_get(round.live, KIND_SERVING, json_get_text(spec, "serving_id")))
        return error_set(err, ERROR_EXISTS, "serving_id: serving %s exists already",
                         json_get_text(spec, "serving_id"));
    return store(request, &round,
                 serving_new(&round, MOVE(spec), hex_random(JOB_UID_BYTES).text, NULL), "created",
                 err);
}

static int find_own(const struct api_request *request, const struct doc **out, struct error *err)
{
    if (serving_find(request, out, err) < 0)
        return -1;

    const char *initiator = job_initiator((*out)->body);
    if (job_source((*out)->body) ||
        (request->lite && !text_equal(peer_domain(request->lite).text, initiator)))
        return error_set(err, ERROR_REFUSED,
                         "only its initiator, %s, can change or remove serving %s; `sotto serving "
                         "reject` ends a party's own part in it",
                         initiator, (*out)->id);
    return 0;
}

int route_serving_update(struct api_request *request, struct error *err)
{
    AUTO(round_release) struct round round = node_round(request->node, NULL, NULL);
    const struct doc *stored;
    json_t *spec;

    if (round.config->mode == MODE_LITE)
        return api_pass_to_master(request, err);
    if (find_own(request, &stored, err) < 0 ||
        serving_spec_update(job_spec_of(stored->body), request->params, &spec, err) < 0)
        return -1;

    json_t *serving = json_copy(stored->body);
    serving_set_spec(serving, spec,
                     generation_of(serving) + !json_equal(spec, job_spec_of(serving)));
    return store(request, &round, serving, "updated", err);
}

int route_serving_delete(struct api_request *request, struct error *err)
{
    AUTO(round_release) struct round round = node_round(request->node, NULL, NULL);
    const struct doc *stored;

    if (round.config->mode == MODE_LITE)
        return api_pass_to_master(request, err);
    if (find_own(request, &stored, err) < 0)
        return -1;
    serving_remove(&round, stored);
    api_commit(request, &round.txn, NULL, "removed serving %s", stored->id);
    return 0;
}
