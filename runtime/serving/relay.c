#include "runtime/serving/relay.h"

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/resource/peer.h"
#include "runtime/serving/message.h"
#include "runtime/serving/status.h"

#define LOG_MODULE (round->config->mode == MODE_LITE ? "uplink" : "controller")

static void unshare_member(json_t *object, const char *key)
{
    if (json_object_get(object, key))
        json_object_set_new(object, key, json_copy(json_object_get(object, key)));
}

/*
 * Takes `message`, and posts it unless it is what the peer was told last. A link that has been
 * down is told again: the peer may have been upgraded, restored or paired anew meanwhile.
 */
static void tell(struct round *round, json_t *serving, const char *peer, json_t *message)
{
    AUTO(buf_release) struct buf text = { 0 };
    json_t *sent = json_object_get(serving, "sent");

    json_append(&text, message);
    buf_append_uint(
        &text, (uint64_t)json_get_int(docs_body(round->live, KIND_ROUTE, peer), "since_ms"), 8);

    struct hex digest = hex_sha256(buf_data(&text), text.length);
    if (text_equal(json_get_text(sent, peer), digest.text) ||
        !job_party_is_paired(round->live, serving, peer)) {
        json_decref(message);
        return;
    }
    json_set_text(sent, peer, digest.text);
    json_set_int(serving, "sequence", json_get_int(serving, "sequence") + 1);
    json_set_int(message, "sequence", json_get_int(serving, "sequence"));
    if (!text_equal(peer, job_source(serving))) {
        json_object_set(message, "spec", job_spec_of(serving));
        json_set_int(
            message, "heard",
            json_get_int(json_object_get(json_object_get(serving, "reports"), peer), "sequence"));
    }
    serving_post(round, peer, message);
}

/* Whichever of its source and its initiator is no longer a peer, or NULL. */
static const char *lost_peer(const struct round *round, const json_t *serving)
{
    const char *peers[] = { job_source(serving), job_initiator(serving) };

    for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
        if (peers[i] && !text_equal(peers[i], round->domain) &&
            !serving_peer_is_paired(round->live, serving, peers[i]))
            return peers[i];
    return NULL;
}

static void abandon(struct round *round, const struct doc *stored, json_t *serving)
{
    AUTO(json_release) json_t *statuses = json_object();

    JSON_FOREACH(party, serving_parties(serving))
        json_object_set_new(statuses, party_key(party).text,
                            status_unable(generation_of(serving), CAUSE_UNPAIRED));
    if (job_source(serving)) {
        json_t *report = serving_to_report(round, serving, statuses);

        json_object_del(report, "room");
        tell(round, serving, job_source(serving), report);
    }
    serving_remove(round, stored);
}

/* Two of the initiator's partners may pair with each other long after the serving began. */
static void pin_newcomers(const struct round *round, json_t *serving)
{
    JSON_FOREACH(domain, json_object_get(serving, "parties")) {
        if (job_pinned_key(serving, json_string_value(domain)))
            continue;
        unshare_member(serving, "fingerprints");
        unshare_member(serving, "introducers");
        job_pin_key(round->live, serving, json_string_value(domain));
    }
}

static void relay(struct round *round, json_t *serving)
{
    AUTO(json_release) json_t *statuses = serving_statuses(round, serving);
    const char *state = serving_state_name(statuses_state(statuses)), *domain;
    json_t *contact;

    json_object_foreach(json_object_get(serving, "contacts"), domain, contact)
        tell(round, serving, json_string_value(contact),
             serving_to_message(round, serving, json_string_value(contact), statuses));
    if (job_source(serving))
        tell(round, serving, job_source(serving), serving_to_report(round, serving, statuses));
    if (!text_equal(json_get_text(serving, "noted"), state))
        round_note(round, LOG_LEVEL_INFO, TAGS(), "serving %s is %s", round->key, state);
    json_set_text(serving, "noted", state);
}

/* A key is a serving's id, a peer's, or by chance both. */
static void decide(UNUSED void *arg, struct round *round)
{
    const struct doc *graves = docs_get(round->live, KIND_GRAVES, round->key);
    const struct doc *stored = docs_get(round->live, KIND_SERVING, round->key);

    if (graves && !docs_get(round->live, KIND_PEER, round->key))
        txn_delete(&round->txn, graves);
    if (!stored)
        return;

    AUTO(json_release) json_t *serving = json_copy(stored->body);
    const char *lost = lost_peer(round, serving);

    unshare_member(serving, "sent");
    if (lost) {
        round_note(round, LOG_LEVEL_WARN, TAGS(.peer = lost),
                   "serving %s ends here, since that domain is no longer a peer", round->key);
        abandon(round, stored, serving);
        return;
    }
    pin_newcomers(round, serving);
    relay(round, serving);
    txn_ensure(&round->txn, round->live, KIND_SERVING, stored->id, stored->parent, MOVE(serving));
}

static void on_change(struct reconciler *reconciler, const struct docs *live, const struct doc *doc)
{
    bool is_peer = text_equal(doc->kind, KIND_PEER);

    if (text_equal(doc->kind, KIND_SERVING) || text_equal(doc->kind, KIND_DEPLOYMENT) ||
        text_equal(doc->kind, KIND_GRAVES) || (is_peer && !doc->body))
        reconciler_wake(reconciler, doc->id);
    if (is_peer || text_equal(doc->kind, KIND_ROUTE))
        DOCS_FOREACH(serving, docs_of_kind(live, KIND_SERVING))
            if (job_pinned_key(serving->body, doc->id) ||
                json_has_text(json_object_get(serving->body, "parties"), doc->id))
                reconciler_wake(reconciler, serving->id);
}

const struct reconciler_rules serving_relay_rules = { "serving", on_change, NULL, decide };
