#include "runtime/mail/outbox.h"

#include "runtime/base/alloc.h"
#include "runtime/loop/backoff.h"
#include "runtime/resource/job.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

#define LOG_MODULE (delivery->outbox->rules->module)
#define RETRY_FIRST_MS 10
#define RETRY_MAX_MS 2000
/* Most entries are replaced by a newer message within this time, and need no commit of their own.
 */
#define CLEARING_DELAY_MS 100

/* One outbox entry that is being sent or refused, or is waiting to be tried again. */
struct delivery {
    struct outbox *outbox;
    json_t *record; /* as it was when this try began */
    struct call call;
    struct timer retry;
    unsigned failures;
};

struct outbox {
    struct node *node;
    const struct mail_rules *rules;
    struct store_watch changes;
    struct link_watch links;
    struct soon scan;
    struct map deliveries; /* by the entry's id */
    json_t *delivered;     /* from an entry's id to the revision that needs sending no more */
    struct timer clearing_delay;
    struct call clearing;
    bool scanned, store_fails;
};

static const char *peer_of(const struct doc *entry)
{
    return json_get_text_or(entry->body, "peer", "");
}

static void delivery_free(struct delivery *delivery)
{
    map_remove(&delivery->outbox->deliveries, doc_of(delivery->record).id);
    call_cancel(&delivery->call);
    timer_stop(&delivery->retry);
    json_decref(delivery->record);
    free(delivery);
}

static void end_delivery(struct delivery *delivery, const struct error *err)
{
    soon_schedule(&delivery->outbox->scan);
    if (err && err->code != ERROR_CONFLICT)
        timer_start(&delivery->retry,
                    backoff_ms(delivery->failures++, RETRY_FIRST_MS, RETRY_MAX_MS));
    else
        delivery_free(delivery);
}

static void note_commit(struct outbox *outbox, const struct error *err)
{
    bool fails = err && err->code != ERROR_CONFLICT;

    if (outbox->store_fails != fails)
        node_recheck(outbox->node);
    outbox->store_fails = fails;
}

static bool is_delivered(const struct outbox *outbox, const struct doc *entry)
{
    return json_get_int(outbox->delivered, entry->id) == entry->revision;
}

static void on_cleared(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct outbox *outbox = arg;

    note_commit(outbox, err);
    if (json_object_size(outbox->delivered) > 0)
        timer_start(&outbox->clearing_delay,
                    outbox->store_fails ? RETRY_MAX_MS : CLEARING_DELAY_MS);
}

/* After a crash, what has not been cleared is sent once more, which does no harm. */
static void clear_delivered(void *arg)
{
    struct outbox *outbox = arg;
    struct node *node = outbox->node;
    json_t *still_there = json_object();
    struct txn txn = { 0 };

    DOCS_FOREACH(entry, docs_of_kind(store_live(node->store), KIND_OUTBOX)) {
        if (is_delivered(outbox, entry)) {
            txn_delete_if_unchanged(&txn, entry);
            json_set_int(still_there, entry->id, entry->revision);
        }
    }
    json_decref(outbox->delivered);
    outbox->delivered = still_there;
    store_commit(node->store, &txn, call_begin(&outbox->clearing, node->loop, on_cleared, outbox));
}

static void on_refusal_stored(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct delivery *delivery = arg;

    note_commit(delivery->outbox, err);
    end_delivery(delivery, err);
}

static void settle(struct delivery *delivery, enum cause refusal)
{
    struct outbox *outbox = delivery->outbox;
    struct node *node = outbox->node;
    struct doc entry = doc_of(delivery->record);
    AUTO(round_release) struct round round = node_round(node, peer_of(&entry), NULL);

    if (refusal != CAUSE_NONE) {
        const json_t *message = json_object_get(entry.body, "message");

        txn_delete(&round.txn, &entry);
        mail_rules_for(outbox->rules, message)->on_refusal(&round, message, refusal);
        store_commit(node->store, &round.txn,
                     call_begin(&delivery->call, node->loop, on_refusal_stored, delivery));
        return;
    }
    json_set_int(outbox->delivered, entry.id, entry.revision);
    if (!timer_is_running(&outbox->clearing_delay) && !call_is_pending(&outbox->clearing))
        timer_start(&outbox->clearing_delay, CLEARING_DELAY_MS);
    end_delivery(delivery, NULL);
}

static void on_answer(void *arg, json_t *answer, const struct error *err)
{
    struct delivery *delivery = arg;
    struct doc entry = doc_of(delivery->record);

    if (!err) {
        settle(delivery, cause_parse(json_get_text(answer, "refused")));
        return;
    }
    log_debug(TAGS(.job = entry.parent, .peer = peer_of(&entry)), "not delivered: %s",
              err->message);
    end_delivery(delivery, err);
}

/* A message is for the key that the job was agreed with, and for no later holder of the name. */
static bool is_addressee_gone(const struct node *node, const struct doc *entry)
{
    return !peer_has_key(store_live(node->store), peer_of(entry),
                         json_get_text(entry->body, "fingerprint"));
}

static void try_delivery(void *arg)
{
    struct delivery *delivery = arg;
    struct node *node = delivery->outbox->node;
    const struct doc *entry =
        docs_get(store_live(node->store), KIND_OUTBOX, doc_of(delivery->record).id);

    if (!entry) {
        end_delivery(delivery, NULL);
        return;
    }
    json_decref(delivery->record);
    delivery->record = json_incref(entry->record);
    if (is_addressee_gone(node, entry))
        settle(delivery, CAUSE_NONE);
    else if (peers_is_briefed(node->peers, peer_of(entry)))
        peers_send(node->peers, peer_of(entry), json_object_get(entry->body, "message"),
                   call_begin(&delivery->call, node->loop, on_answer, delivery));
    else
        delivery_free(delivery); /* the peer's return brings a scan */
}

static void count_up(json_t *counts, const char *peer)
{
    json_set_int(counts, peer, json_get_int(counts, peer) + 1);
}

static void on_scan(void *arg)
{
    struct outbox *outbox = arg;
    struct node *node = outbox->node;
    AUTO(json_release) json_t *in_flight = json_object();

    MAP_FOREACH(each, &outbox->deliveries) {
        struct doc entry = doc_of(((struct delivery *)each->value)->record);

        count_up(in_flight, peer_of(&entry));
    }
    DOCS_FOREACH(entry, docs_of_kind(store_live(node->store), KIND_OUTBOX)) {
        const char *peer = peer_of(entry);

        if (json_get_int(in_flight, peer) >= DELIVERIES_IN_FLIGHT_MAX ||
            is_delivered(outbox, entry) || map_get(&outbox->deliveries, entry->id) ||
            (!peers_is_briefed(node->peers, peer) && !is_addressee_gone(node, entry)))
            continue;

        struct delivery *delivery = NEW(struct delivery);
        *delivery = (struct delivery){ .outbox = outbox, .record = json_incref(entry->record) };
        timer_init(&delivery->retry, node->loop, try_delivery, delivery);
        map_put(&outbox->deliveries, entry->id, delivery);
        count_up(in_flight, peer);
        try_delivery(delivery);
    }
    if (!outbox->scanned)
        node_recheck(node);
    outbox->scanned = true;
}

static void on_change(void *arg, const json_t *records)
{
    struct outbox *outbox = arg;

    JSON_FOREACH(record, records) {
        const char *kind = doc_of(record).kind;

        if (text_equal(kind, KIND_OUTBOX) || text_equal(kind, KIND_PEER))
            soon_schedule(&outbox->scan);
    }
}

static void on_link(void *arg, UNUSED const char *domain)
{
    struct outbox *outbox = arg;

    soon_schedule(&outbox->scan);
}

struct outbox *outbox_new(struct node *node, const struct mail_rules *rules)
{
    struct outbox *outbox = NEW(struct outbox);

    outbox->node = node;
    outbox->rules = rules;
    outbox->delivered = json_object();
    timer_init(&outbox->clearing_delay, node->loop, clear_delivered, outbox);
    soon_init(&outbox->scan, node->loop, on_scan, outbox);
    soon_schedule(&outbox->scan);
    store_watch_start(&outbox->changes, node->store, on_change, outbox);
    link_watch_start(&outbox->links, node->peers, on_link, outbox);
    return outbox;
}

void outbox_free(void *arg)
{
    struct outbox *outbox = arg;

    store_watch_stop(&outbox->changes);
    link_watch_stop(&outbox->links);
    soon_stop(&outbox->scan);
    timer_stop(&outbox->clearing_delay);
    call_cancel(&outbox->clearing);
    json_decref(outbox->delivered);
    MAP_FOREACH(each, &outbox->deliveries)
        delivery_free(each->value);
    map_release(&outbox->deliveries);
    free(outbox);
}

const char *outbox_check(void *arg)
{
    const struct outbox *outbox = arg;

    if (outbox->store_fails)
        return "cannot write to the store";
    return outbox->scanned ? NULL : "catching up with the store";
}
