#include "modules/gateway/join.h"

#include "modules/gateway/approach.h"
#include "modules/gateway/pairing.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/base/list.h"

struct join {
    LIST_ENTRY(join) link;
    struct node *node;
    struct invitation invitation;
    struct reply *reply;
    struct approach *approach;
    struct call commit;
    bool is_master;
};

static void finish(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct join *join = arg;
    const struct invitation *invitation = &join->invitation;

    if (err)
        reply_error(join->reply, err->code, "join %s: %s", invitation->inviter, err->message);
    else
        reply_send(join->reply,
                   json_pack("{ss ss ss ss sb}", "domain", invitation->inviter, "fingerprint",
                             invitation->fingerprint.text, "address",
                             address_format(&invitation->address).text, "role",
                             peer_role_name(invitation->for_lite ? PEER_MASTER : PEER_PARTNER),
                             "is_master", join->is_master));
    LIST_REMOVE(join, link);
    approach_cancel(join->approach);
    call_cancel(&join->commit);
    free(join);
}

static void on_answer(void *arg, struct carrier *carrier, const json_t *answer,
                      const struct error *approach_err)
{
    struct join *join = arg;
    struct node *node = join->node;
    const struct docs *live = store_live(node->store);
    struct txn txn = { 0 };
    struct error err;

    join->approach = NULL;
    carrier_free(carrier);
    /* Checked again, because another join may have finished while this one dialed. */
    if (approach_err || pairing_check(live, &join->invitation, node->config, &err) < 0 ||
        pairing_accept(live, &join->invitation, answer, clock_wall_ms(), &txn, &err) < 0) {
        finish(join, NULL, approach_err ? approach_err : &err);
        return;
    }
    join->is_master = mode_parse(json_get_text(answer, "mode")) == MODE_MASTER;
    store_commit(node->store, &txn, call_begin(&join->commit, node->loop, finish, join));
}

void join_start(struct joins *joins, struct node *node, const char *invitation, struct reply *reply)
{
    struct invitation decoded;
    struct error err;

    if (invitation_decode(invitation, &decoded, &err) < 0 ||
        pairing_check(store_live(node->store), &decoded, node->config, &err) < 0) {
        reply_fail(reply, &err);
        return;
    }

    struct join *join = NEW(struct join);
    json_t *greeting = pairing_greeting(store_live(node->store), &decoded, node->config);
    *join = (struct join){ .node = node, .invitation = decoded, .reply = reply };
    LIST_INSERT_HEAD(joins, join, link);
    join->approach =
        approach_start(node, &decoded.address, decoded.fingerprint.text, greeting, on_answer, join);
}

void joins_cancel(struct joins *joins)
{
    static const struct error stopping = { ERROR_UNAVAILABLE, "the node is stopping" };

    LIST_FOREACH_REMOVABLE(join, joins, link)
        finish(join, NULL, &stopping);
}
