#include "modules/node/first_join.h"

#include "runtime/base/alloc.h"
#include "runtime/loop/backoff.h"
#include "runtime/resource/invitation.h"
#include "runtime/resource/peer.h"
#include "runtime/service/gateway.h"

#define LOG_MODULE "node"
#define RETRY_FIRST_MS 250
#define RETRY_MAX_MS 10000

struct first_join {
    struct node *node;
    struct call call;
    struct timer retry;
    unsigned failures;
};

static void on_joined(void *arg, UNUSED json_t *peer, const struct error *err)
{
    struct first_join *join = arg;

    if (err && err->code != ERROR_UNAVAILABLE) {
        node_fail(join->node, err);
    } else if (err) {
        log_warn(TAGS(), "%s; trying again", err->message);
        timer_start(&join->retry, backoff_ms(join->failures++, RETRY_FIRST_MS, RETRY_MAX_MS));
    }
}

static void try_join(void *arg)
{
    struct first_join *join = arg;
    struct node *node = join->node;
    struct invitation invitation;
    struct error err;

    if (invitation_decode(node->config->join, &invitation, &err) == 0 &&
        peer_has_key(store_live(node->store), invitation.inviter, invitation.fingerprint.text))
        return;
    node->gateway->join(node->gateway, node->config->join,
                        call_begin(&join->call, node->loop, on_joined, join));
}

static void destroy(void *arg)
{
    struct first_join *join = arg;

    call_cancel(&join->call);
    timer_stop(&join->retry);
    free(join);
}

void first_join_start(struct node *node)
{
    struct first_join *join = NEW(struct first_join);

    join->node = node;
    timer_init(&join->retry, node->loop, try_join, join);
    node_on_destroy(node, "join", destroy, join);
    try_join(join);
}
