#include "modules/engines/psi/ecdh.h"

#include <assert.h>
#include <string.h>

#include "modules/engines/psi/key_reader.h"
#include "modules/engines/psi/mask_pool.h"

static_assert(sizeof(struct key_digest) == POINT_BYTES, "a digest is used as a point");
static_assert(PSI_BODY_MAX_BYTES == MASK_BATCH_MAX_POINTS * POINT_BYTES, "a message is a batch");

/* How far one party's points have got through our pool. */
struct flow {
    size_t total, submitted, masked;
};

struct exchange {
    const struct ecdh_party *party;
    struct psi_wire *wire;
    struct mask_pool *pool;
    struct ecdh_tags *tags;
    struct flow own, partner;
};

void ecdh_tags_release(struct ecdh_tags *tags)
{
    big_array_release(&tags->own);
    big_array_release(&tags->partner);
}

static size_t tags_awaited(const struct exchange *exchange)
{
    return exchange->party->receiver ? exchange->own.total - exchange->tags->own.count : 0;
}

static bool is_complete(const struct exchange *exchange)
{
    return exchange->own.masked == exchange->own.total &&
           exchange->partner.masked == exchange->partner.total && tags_awaited(exchange) == 0;
}

static double share_done(const struct exchange *exchange)
{
    const struct flow *own = &exchange->own, *partner = &exchange->partner;
    size_t done = own->masked + partner->masked + exchange->tags->own.count;
    size_t all = own->total + partner->total + (exchange->party->receiver ? own->total : 0);

    return (double)done / (double)MAX(all, 1);
}

/* How many values a message holds, which must be from 1 to `allowed`. */
static int count_values(const struct psi_message *message, size_t value_bytes, size_t allowed,
                        size_t *count, struct error *err)
{
    if (message->length == 0 || message->length % value_bytes != 0)
        return psi_message_refuse(message, err);
    if (message->length / value_bytes > allowed)
        return error_set(err, ERROR_INVALID, "the partner sent more values than are due");
    *count = message->length / value_bytes;
    return 0;
}

/*
 * The three steps below return 1 if they did something and 0 if they have to wait.
 *
 * The sender answers every point, so it takes none while its queue is full. The receiver takes
 * them whatever the state of its own queue, and that is why the two cannot block each other.
 */
static int take_points(struct exchange *exchange, const struct psi_message *message,
                       struct error *err)
{
    struct flow *flow = &exchange->partner;
    size_t count;

    if (count_values(message, POINT_BYTES, flow->total - flow->submitted, &count, err) < 0)
        return -1;
    if (!mask_pool_has_room(exchange->pool) ||
        (!exchange->party->receiver && !psi_wire_has_room(exchange->wire)))
        return 0;
    mask_pool_submit(exchange->pool, message->body, count, true);
    flow->submitted += count;
    return 1;
}

static int take_tags(struct exchange *exchange, const struct psi_message *message,
                     struct error *err)
{
    struct big_array *tags = &exchange->tags->own;
    size_t count;

    if (count_values(message, tags->item_bytes, exchange->own.masked - tags->count, &count, err) <
            0 ||
        big_array_append(tags, message->body, count, err) < 0)
        return -1;
    return 1;
}

static int take_message(struct exchange *exchange, struct error *err)
{
    bool receiver = exchange->party->receiver;
    struct psi_message message;
    int result = psi_wire_peek(exchange->wire, &message, err);

    if (result <= 0)
        return result;
    if (message.type == PSI_ECDH_POINTS)
        result = take_points(exchange, &message, err);
    else if (message.type == PSI_ECDH_TAGS && receiver)
        result = take_tags(exchange, &message, err);
    else if (message.type == PSI_DONE && receiver && tags_awaited(exchange) == 0 &&
             exchange->partner.submitted == exchange->partner.total)
        result = 0; /* it is in its place, and stays there until our pool has caught up */
    else
        result = psi_message_refuse(&message, err);
    if (result > 0)
        psi_wire_drop(exchange->wire, &message);
    return result;
}

static bool submit_own(struct exchange *exchange)
{
    struct flow *flow = &exchange->own;
    size_t count = MIN(flow->total - flow->submitted, MASK_BATCH_MAX_POINTS);

    if (count == 0 || !mask_pool_has_room(exchange->pool) || !psi_wire_has_room(exchange->wire))
        return false;
    mask_pool_submit(exchange->pool, big_array_at(exchange->party->keys, flow->submitted), count,
                     false);
    flow->submitted += count;
    return true;
}

/* Takes from both flows in step, so that the partner is never left without work either. */
static int fill_pool(struct exchange *exchange, struct error *err)
{
    for (;;) {
        if (exchange->own.submitted <= exchange->partner.submitted && submit_own(exchange))
            continue;

        int result = take_message(exchange, err);
        if (result < 0 || (result == 0 && !submit_own(exchange)))
            return result;
    }
}

static int deliver_tags(struct exchange *exchange, const struct mask_batch *batch,
                        struct error *err)
{
    struct ecdh_tag tags[MASK_BATCH_MAX_POINTS];

    for (size_t i = 0; i < batch->count; i++)
        memcpy(tags[i].bytes, batch->points[i], sizeof tags[i].bytes);
    exchange->partner.masked += batch->count;
    if (exchange->party->receiver)
        return big_array_append(&exchange->tags->partner, tags, batch->count, err);
    psi_wire_send(exchange->wire, PSI_ECDH_TAGS, tags, batch->count * sizeof *tags);
    return 0;
}

static int drain_pool(struct exchange *exchange, struct error *err)
{
    const struct mask_batch *batch;

    while ((batch = mask_pool_collect(exchange->pool))) {
        /* That a digest of ours has low order is as unlikely as a preimage of SHA-256. */
        if (batch->low_order)
            return error_set(err, ERROR_INVALID, "the partner sent a point of low order");
        if (!batch->from_partner) {
            psi_wire_send(exchange->wire, PSI_ECDH_POINTS, batch->points,
                          batch->count * POINT_BYTES);
            exchange->own.masked += batch->count;
        } else if (deliver_tags(exchange, batch, err) < 0) {
            return -1;
        }
    }
    return 0;
}

int ecdh_exchange(const struct ecdh_party *party, struct ecdh_tags *tags, struct error *err)
{
    AUTO(mask_pool_release) struct mask_pool *pool = NULL;

    if (mask_pool_new(party->threads, &pool, err) < 0)
        return -1;
    big_array_shuffle(party->keys);

    struct exchange exchange = {
        .party = party,
        .wire = party->wire,
        .pool = pool,
        .tags = tags,
        .own.total = party->keys->count,
        .partner.total = party->partner_keys,
    };
    for (;;) {
        if (drain_pool(&exchange, err) < 0 || fill_pool(&exchange, err) < 0)
            return -1;
        if (is_complete(&exchange))
            return 0;
        psi_report_progress(party->report, share_done(&exchange));
        if (psi_wire_wait(party->wire, mask_pool_fd(pool), err) < 0)
            return -1;
    }
}

int ecdh_keep_shared(struct ecdh_tags *tags, struct big_array *keys, struct error *err)
{
    size_t received = tags->partner.count, kept = 0;

    assert(tags->own.count == keys->count);
    big_array_sort_distinct(&tags->partner);
    if (tags->partner.count != received)
        return error_set(err, ERROR_INVALID, "the partner sent the same point twice");
    for (size_t i = 0; i < keys->count; i++)
        if (big_array_has(&tags->partner, big_array_at(&tags->own, i)))
            memmove(big_array_at(keys, kept++), big_array_at(keys, i), keys->item_bytes);
    keys->count = kept;
    big_array_sort_distinct(keys);
    return 0;
}
