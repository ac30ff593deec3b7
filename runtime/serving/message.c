#include "runtime/serving/message.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/fields.h"
#include "runtime/resource/job_message.h"
#include "runtime/resource/machine.h"
#include "runtime/resource/peer.h"
#include "runtime/serving/status.h"

#define LOG_MODULE (round->config->mode == MODE_LITE ? "uplink" : "interconn")

static json_t *envelope(const json_t *serving, const char *type)
{
    return json_pack("{ss ss ss}", "type", type, "serving", serving_id(serving), "uid",
                     job_uid(serving));
}

static const char *type_for(const struct round *round, const char *peer)
{
    return peer_role_of(round->live, peer) == PEER_LITE ? MESSAGE_BRIEF : MESSAGE_SERVING;
}

static json_t *report_from(const json_t *serving, const char *peer)
{
    return json_object_get(json_object_get(serving, "reports"), peer);
}

/* Whether a party is this node's own, or lies beyond it. */
static bool is_on_our_side(const struct round *round, const json_t *serving, const char *domain)
{
    return text_equal(domain, round->domain) || serving_contact(serving, domain);
}

/* Copies the statuses of the parties on a peer's side, or of all the others. NULL means us. */
static int copy_side(const struct round *round, const json_t *serving, const char *peer,
                     bool on_that_side, const json_t *from, json_t *to, struct error *err)
{
    json_t *statuses = json_object();

    json_object_set_new(to, "statuses", statuses);
    JSON_FOREACH(party, serving_parties(serving)) {
        const char *domain = party_domain(party);
        const json_t *status = json_object_get(from, party_key(party).text);
        json_t *copy;

        if (!status || on_that_side != (peer ? text_equal(serving_contact(serving, domain), peer)
                                             : is_on_our_side(round, serving, domain)))
            continue;
        if (status_parse(status, domain, generation_of(serving), &copy, err) < 0)
            return error_prefix(err, "the status of %s", domain);
        json_object_set_new(statuses, party_key(party).text, copy);
    }
    return 0;
}

json_t *serving_to_message(const struct round *round, const json_t *serving, const char *peer,
                           const json_t *statuses)
{
    json_t *message = envelope(serving, type_for(round, peer)), *to = json_array();
    struct error impossible;

    JSON_FOREACH(domain, json_object_get(serving, "parties"))
        if (text_equal(serving_contact(serving, json_string_value(domain)), peer))
            json_array_append(to, domain);
    json_object_set_new(message, "to", to);
    json_set_int(message, "generation", generation_of(serving));
    if (peer_role_of(round->live, peer) == PEER_LITE)
        json_object_set_new(
            message, "vouched",
            json_boolean(!job_source(serving) || !round->config->approve_workloads));
    copy_side(round, serving, peer, false, statuses, message, &impossible);
    return message;
}

json_t *serving_to_report(const struct round *round, const json_t *serving, const json_t *statuses)
{
    json_t *report = envelope(serving, MESSAGE_SERVING_REPORT);
    struct error impossible;

    copy_side(round, serving, NULL, true, statuses, report, &impossible);
    if (round->config->mode == MODE_LITE)
        json_copy_fields(report, serving_deployment(round->live, serving),
                         (const char *[]){ "room", NULL });
    return report;
}

void serving_post(struct round *round, const char *peer, json_t *message)
{
    AUTO(memory_release) char *topic = xasprintf("serving:%s", json_get_text(message, "serving"));

    txn_post_about(&round->txn, round->live, peer, topic, message);
}

void serving_remove(struct round *round, const struct doc *serving)
{
    const char *peer;
    json_t *sent;

    json_object_foreach(json_object_get(serving->body, "sent"), peer, sent) {
        if (text_equal(peer, job_source(serving->body)) ||
            !job_party_is_paired(round->live, serving->body, peer))
            continue;

        json_t *message = envelope(serving->body, type_for(round, peer));
        json_object_set_new(message, "deleted", json_true());
        serving_post(round, peer, message);
    }
    txn_delete(&round->txn, serving);
}

static json_t *graves_of(const struct round *round)
{
    return json_object_get(docs_body(round->live, KIND_GRAVES, round->key), "uids");
}

/* The serving that a message is about, if it is here and that peer has a part in it. */
static const struct doc *find(const struct round *round, const json_t *message)
{
    const struct doc *doc = docs_get(round->live, KIND_SERVING, json_get_text(message, "serving"));

    return doc && text_equal(job_uid(doc->body), job_uid(message)) &&
                   job_party_is_paired(round->live, doc->body, round->key)
               ? doc
               : NULL;
}

static void take_deletion(struct round *round, const json_t *message)
{
    const struct doc *stored = find(round, message);
    json_t *uids = graves_of(round) ? json_copy(graves_of(round)) : json_array();

    if (!json_has_text(uids, job_uid(message)))
        json_array_append_new(uids, json_string(job_uid(message)));
    if (json_array_size(uids) > GRAVES_MAX)
        json_array_remove(uids, 0);
    txn_ensure(&round->txn, round->live, KIND_GRAVES, round->key, NULL,
               json_pack("{so}", "uids", uids));
    if (stored && text_equal(job_source(stored->body), round->key)) {
        serving_remove(round, stored);
        round_note(round, LOG_LEVEL_INFO, TAGS(.peer = round->key), "serving %s was deleted",
                   stored->id);
    } else {
        txn_require(&round->txn, round->live, KIND_SERVING, json_get_text(message, "serving"));
    }
}

/* The message says which parties it means us to serve: a name may stand for another elsewhere. */
static enum cause admit(const struct round *round, const json_t *message, json_t *serving,
                        struct error *why)
{
    const char *initiator = job_initiator(serving);
    json_t *to = json_object_get(message, "to"), *contacts = json_object_get(serving, "contacts");
    enum mode mode = round->config->mode;

    if (mode == MODE_LITE
            ? !text_equal(initiator, round->domain) && !job_pinned_key(serving, initiator)
            : !text_equal(peer_contact(round->live, initiator), round->key))
        return refuse(why, CAUSE_UNPAIRED, "its initiator is not a domain of that peer");
    JSON_FOREACH(name, json_object_get(serving, "parties")) {
        const char *domain = json_string_value(name);

        if (!json_has_text(to, domain))
            continue;
        if (mode == MODE_MASTER ? peer_role_of(round->live, domain) != PEER_LITE
                                : !text_equal(domain, round->domain))
            return refuse(why, CAUSE_UNPAIRED, "we run no workload for %s", domain);
        if (mode == MODE_MASTER)
            json_set_text(contacts, domain, domain);
    }
    if (mode == MODE_MASTER ? json_object_size(contacts) == 0
                            : !json_has_text(to, round->domain) ||
                                  peer_self_is_worker(round->live, round->domain) ||
                                  !task_party(job_spec_of(serving), round->domain))
        return refuse(why, CAUSE_INVALID_SERVING, "we are no party to it");
    return CAUSE_NONE;
}

/* An approval may name a generation, so one must never stand for two specs. */
static bool may_follow(const json_t *before, const json_t *spec, int64_t generation)
{
    if (generation == generation_of(before))
        return json_equal(spec, job_spec_of(before));
    return generation > generation_of(before) && serving_specs_are_akin(spec, job_spec_of(before));
}

static enum cause read_serving(const struct round *round, const json_t *message,
                               const json_t *before, json_t **out, struct error *why)
{
    AUTO(json_release) json_t *spec = NULL;
    AUTO(json_release) json_t *counters = json_object();

    if (serving_spec_parse(job_spec_of(message), &spec, why) < 0 ||
        field_int(message, counters, "generation", 1, COUNTER_MAX, 1, why) < 0 ||
        field_int(message, counters, "heard", 0, COUNTER_MAX / 2, 0, why) < 0)
        return CAUSE_INVALID_SERVING;
    if (!text_equal(json_get_text(spec, "serving_id"), json_get_text(message, "serving")))
        return refuse(why, CAUSE_INVALID_SERVING, "it has another id than its message");
    if (before && !may_follow(before, spec, generation_of(counters)))
        return refuse(why, CAUSE_INVALID_SERVING, "it is no update of the serving that we have");

    json_t *serving = *out =
        before ? json_copy((json_t *)before)
               : serving_new(round, json_incref(spec), job_uid(message), round->key);
    serving_set_spec(serving, MOVE(spec), generation_of(counters));
    json_set_int(serving, "heard", json_get_int(message, "sequence"));
    json_object_set_new(
        serving, "vouched",
        json_boolean(round->config->mode == MODE_LITE && json_get_bool(message, "vouched")));
    if (before)
        return CAUSE_NONE;
    /* If we have had it before, our reports must go on from those that the source has. */
    json_set_int(serving, "sequence", json_get_int(counters, "heard"));
    return admit(round, message, serving, why);
}

static enum cause take_serving(struct round *round, const json_t *message, struct error *why)
{
    const json_t *before = docs_body(round->live, KIND_SERVING, json_get_text(message, "serving"));
    AUTO(json_release) json_t *serving = NULL;

    if (json_has_text(graves_of(round), job_uid(message)))
        return refuse(why, CAUSE_DELETED, "the serving has been deleted");
    if (before && !text_equal(job_source(before), round->key))
        return refuse(why, CAUSE_DUPLICATE_SERVING, "another serving has that id");
    if (before && !find(round, message))
        return MAIL_LATER; /* one of the two is deleted, and word of that is on its way */
    if (before && json_get_int(message, "sequence") <= json_get_int(before, "heard"))
        return CAUSE_NONE;

    enum cause cause = read_serving(round, message, before, &serving, why);
    if (cause != CAUSE_NONE)
        return cause;
    if (copy_side(round, serving, NULL, false, json_object_get(message, "statuses"), serving, why) <
        0)
        return CAUSE_INVALID_SERVING;
    if (serving_store(round, serving, why) < 0)
        return CAUSE_TOO_MANY_SERVINGS;
    if (!before)
        txn_require(&round->txn, round->live, KIND_GRAVES, round->key);
    if (generation_of(serving) != generation_of(before))
        round_note(round, LOG_LEVEL_INFO, TAGS(.peer = round->key),
                   "received generation %lld of serving %s", (long long)generation_of(serving),
                   serving_id(serving));
    return CAUSE_NONE;
}

/* Takes `report`. */
static void put_report(struct round *round, const struct doc *stored, json_t *report)
{
    json_t *serving = json_copy(stored->body);
    json_t *reports = json_copy(json_object_get(serving, "reports"));

    json_object_set_new(reports, round->key, report);
    json_object_set_new(serving, "reports", reports);
    txn_update(&round->txn, stored, serving);
}

static bool is_contact(const json_t *serving, const char *peer)
{
    JSON_FOREACH(domain, json_object_get(serving, "parties"))
        if (text_equal(serving_contact(serving, json_string_value(domain)), peer))
            return true;
    return false;
}

static enum cause take_report(struct round *round, const json_t *message, struct error *why)
{
    const struct doc *stored = find(round, message);
    const json_t *room = json_object_get(message, "room");
    json_int_t sequence = json_get_int(message, "sequence");

    if (!stored || !is_contact(stored->body, round->key))
        return refuse(why, CAUSE_DELETED, "it reports on a serving that we have not given it");
    if (sequence <= json_get_int(report_from(stored->body, round->key), "sequence"))
        return CAUSE_NONE;

    AUTO(json_release) json_t *report = json_pack("{sI}", "sequence", sequence);
    if (copy_side(round, stored->body, round->key, true, json_object_get(message, "statuses"),
                  report, why) < 0)
        return CAUSE_INVALID_SERVING;
    if (room && peer_role_of(round->live, round->key) == PEER_LITE) {
        json_object_set_new(report, "room", json_object());
        if (room_parse(room, json_object_get(report, "room"), why) < 0)
            return CAUSE_INVALID_SERVING;
    }
    put_report(round, stored, MOVE(report));
    return CAUSE_NONE;
}

static enum cause decide(struct round *round, const json_t *message, struct error *why)
{
    const char *type = json_get_text(message, "type");
    enum peer_role role = peer_role_of(round->live, round->key);
    bool on_lite = round->config->mode == MODE_LITE;

    if (!on_lite && text_equal(type, MESSAGE_SERVING_REPORT))
        return take_report(round, message, why);
    if (on_lite ? role != PEER_MASTER || !text_equal(type, MESSAGE_BRIEF)
                : role != PEER_PARTNER || !text_equal(type, MESSAGE_SERVING))
        return refuse(why, CAUSE_INVALID_SERVING,
                      "its type is unknown, or not for that peer to send");
    if (!json_get_bool(message, "deleted"))
        return take_serving(round, message, why);
    take_deletion(round, message);
    return CAUSE_NONE;
}

static void on_refusal(struct round *round, const json_t *our_message, enum cause cause)
{
    const struct doc *stored = find(round, our_message);

    if (!stored)
        return;
    if (text_equal(job_source(stored->body), round->key)) {
        if (cause == CAUSE_DELETED)
            take_deletion(round, our_message);
        return;
    }
    /* Only a release without servings takes ours for a job. */
    put_report(
        round, stored,
        json_pack("{sI ss}", "sequence",
                  (json_int_t)json_get_int(report_from(stored->body, round->key), "sequence"),
                  "refused", cause_name(cause == CAUSE_INVALID_JOB ? CAUSE_NO_SERVINGS : cause)));
}

const struct mail_rules serving_mail_rules = { .decide = decide,
                                               .on_refusal = on_refusal,
                                               .subject = "serving" };
