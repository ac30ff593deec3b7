#include "modules/gateway/door.h"

#include "modules/gateway/link.h"
#include "modules/gateway/pairing.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/net/listener.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"

#define LOG_MODULE "gateway"
#define REFUSALS_LOGGED_PER_MINUTE 10

struct visitor {
    TAILQ_ENTRY(visitor) link;
    struct door *door;
    struct address from;
    struct peer_id id; /* what its greeting and its keys make it, before any check */
    struct carrier *carrier;
    json_t *greeting;
    struct timer deadline;
    struct call redemption;
};

struct door {
    struct node *node;
    const struct map *links;
    struct listener *listener;
    TAILQ_HEAD(, visitor) visitors;
    size_t count;
    int64_t minute;
    unsigned refusals_in_minute;
};

static void visitor_free(void *arg)
{
    struct visitor *visitor = arg;

    TAILQ_REMOVE(&visitor->door->visitors, visitor, link);
    visitor->door->count--;
    carrier_free(visitor->carrier);
    json_decref(visitor->greeting);
    timer_stop(&visitor->deadline);
    call_cancel(&visitor->redemption);
    free(visitor);
}

static void log_refusal(const struct visitor *visitor, enum refusal refusal)
{
    struct door *door = visitor->door;
    const char *claimed = json_get_text(visitor->greeting, "domain");
    int64_t minute = clock_monotonic_ms() / MINUTE_MS;

    if (door->minute != minute)
        door->refusals_in_minute = 0;
    door->minute = minute;

    /* Of two domains that are introduced, one always hears of it first. */
    bool notable = refusal != REFUSAL_BUSY && refusal != REFUSAL_NOT_INTRODUCED &&
                   door->refusals_in_minute++ < REFUSALS_LOGGED_PER_MINUTE;
    log_write(notable ? LOG_LEVEL_WARN : LOG_LEVEL_DEBUG, TAGS(),
              "refused %s, which claims to be \"%.63s\" with the key fingerprint %s: %s",
              address_format(&visitor->from).text, claimed ? claimed : "",
              carrier_keys(visitor->carrier)->domain.text,
              refusal == REFUSAL_VERSION ? version_mismatch(visitor->greeting).text
                                         : refusal_name(refusal));
}

static void answer_and_close(struct visitor *visitor, enum refusal refusal)
{
    json_t *answer = answer_new(refusal);

    if (refusal == REFUSAL_NONE) {
        json_set_text(answer, "mode", mode_name(visitor->door->node->config->mode));
        json_set_text(answer, "id", visitor->id.text);
    } else {
        log_refusal(visitor, refusal);
    }
    carrier_send_greeting(visitor->carrier, answer);
    visitor_free(visitor);
}

static enum refusal admit_guest(struct visitor *visitor);

/* A conflict may be another machine of its domain. The visitor's deadline bounds the retries. */
static void on_redeemed(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct visitor *visitor = arg;

    if (err && err->code == ERROR_CONFLICT) {
        enum refusal refusal = admit_guest(visitor);

        if (refusal != REFUSAL_NONE)
            answer_and_close(visitor, refusal);
        return;
    }
    if (err)
        log_error(TAGS(), "redeem an invitation: %s", err->message);
    answer_and_close(visitor, err ? REFUSAL_BUSY : REFUSAL_NONE);
}

static void identify(struct visitor *visitor)
{
    visitor->id = pairing_identify(store_live(visitor->door->node->store),
                                   json_get_text(visitor->greeting, "domain"),
                                   carrier_keys(visitor->carrier));
}

static enum refusal admit_guest(struct visitor *visitor)
{
    struct node *node = visitor->door->node;
    const struct docs *live = store_live(node->store);
    const struct fingerprints *keys = carrier_keys(visitor->carrier);
    struct txn txn = { 0 };
    enum refusal refusal = pairing_redeem(live, visitor->greeting, keys, clock_wall_ms(), &txn);

    identify(visitor);
    if (refusal == REFUSAL_INVITATION_USED && pairing_is_repeat(live, visitor->greeting, keys) &&
        !peers_link_is_up(node->peers, visitor->id.text))
        refusal = REFUSAL_NONE;
    if (refusal == REFUSAL_NONE)
        store_commit(node->store, &txn,
                     call_begin(&visitor->redemption, node->loop, on_redeemed, visitor));
    return refusal;
}

/* Each of a link's channels brings the address, so a commit that fails needs no retry. */
static void note_address(const struct visitor *visitor)
{
    struct node *node = visitor->door->node;
    struct txn txn = { 0 };

    pairing_note_address(store_live(node->store), visitor->id.text, visitor->greeting,
                         &visitor->from, &txn);
    store_commit(node->store, &txn, NULL);
}

/* The name in the greeting only says which pinned keys to compare with. */
static enum refusal admit_peer(struct visitor *visitor)
{
    struct node *node = visitor->door->node;
    const struct fingerprints *keys = carrier_keys(visitor->carrier);

    identify(visitor);
    if (!pairing_knows(store_live(node->store), visitor->id.text, keys))
        return json_get_bool(visitor->greeting, "introduced") ? REFUSAL_NOT_INTRODUCED
                                                              : REFUSAL_UNPAIRED;

    struct link *link = map_get(visitor->door->links, visitor->id.text);
    if (!link || !text_equal(link_fingerprint(link), keys->domain.text))
        return REFUSAL_BUSY; /* domainroute has not made its route yet */

    enum refusal refusal = link_admit(link, visitor->carrier, visitor->greeting);
    if (refusal == REFUSAL_NONE) {
        visitor->carrier = NULL;
        if (node->config->mode == MODE_MASTER)
            note_address(visitor);
        visitor_free(visitor);
    }
    return refusal;
}

static void on_close(void *arg, const struct error *err)
{
    struct visitor *visitor = arg;

    log_debug(TAGS(), "dropped %s: %s", address_format(&visitor->from).text, err->message);
    visitor_free(visitor);
}

static void on_frame(void *arg, const struct frame *frame)
{
    struct visitor *visitor = arg;
    enum refusal refusal = REFUSAL_MALFORMED;
    struct error err;

    if (!visitor->greeting && frame_read_greeting(frame, &visitor->greeting, &err) == 0)
        refusal = greeting_check(visitor->greeting);
    if (refusal == REFUSAL_NONE) {
        const char *purpose = json_get_text(visitor->greeting, "purpose");

        refusal = text_equal(purpose, PURPOSE_CHANNEL) ? admit_peer(visitor)
                  : text_equal(purpose, PURPOSE_PAIR)  ? admit_guest(visitor)
                                                       : REFUSAL_MALFORMED;
    }
    if (refusal != REFUSAL_NONE)
        answer_and_close(visitor, refusal);
}

static void on_accept(void *arg, int fd, const struct address *from)
{
    static const struct carrier_events events = { .on_frame = on_frame, .on_close = on_close };
    struct door *door = arg;
    struct visitor *visitor = NEW(struct visitor);
    struct error err;

    /* A real peer is through in two round trips, so the oldest visitor is the least likely one. */
    if (door->count == DOOR_MAX_VISITORS)
        visitor_free(TAILQ_FIRST(&door->visitors));
    *visitor = (struct visitor){ .door = door, .from = *from };
    TAILQ_INSERT_TAIL(&door->visitors, visitor, link);
    door->count++;
    timer_init(&visitor->deadline, door->node->loop, visitor_free, visitor);
    timer_start(&visitor->deadline, GREETING_TIMEOUT_MS);
    if (carrier_new(door->node->loop, fd, door->node->identity, false, &visitor->carrier, &err) < 0)
        on_close(visitor, &err);
    else
        carrier_listen(visitor->carrier, &events, visitor);
}

struct door *door_new(struct node *node, const struct map *links)
{
    struct door *door = NEW(struct door);

    *door = (struct door){ .node = node, .links = links };
    TAILQ_INIT(&door->visitors);
    door->listener = listener_new(node->loop, node->ports[PORT_PEERS].fd, on_accept, door);
    return door;
}

void door_free(struct door *door)
{
    for (struct visitor *visitor = TAILQ_FIRST(&door->visitors), *next; visitor; visitor = next) {
        next = TAILQ_NEXT(visitor, link);
        visitor_free(visitor);
    }
    listener_free(door->listener);
    free(door);
}

bool door_is_open(const struct door *door)
{
    return listener_is_accepting(door->listener);
}
