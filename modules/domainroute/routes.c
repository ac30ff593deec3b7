#include "modules/domainroute/routes.h"

#include "runtime/resource/kinds.h"

#define LOG_MODULE "domainroute"

void route_decide(struct round *round, const char *problem)
{
    const char *domain = round->key;
    json_t *peer = docs_body(round->live, KIND_PEER, domain);
    const struct doc *route = docs_get(round->live, KIND_ROUTE, domain);
    json_t *before = route ? route->body : NULL;

    if (!peer) {
        if (route) {
            txn_delete(&round->txn, route);
            round_note(round, LOG_LEVEL_INFO, TAGS(.peer = domain), "removed");
        }
        return;
    }

    const char *fingerprint = json_get_text(peer, "fingerprint");
    bool is_new = !text_equal(json_get_text(before, "fingerprint"), fingerprint);
    bool up = !*problem && !is_new, changed = up != json_get_bool(before, "up");
    bool ever_up = up || (!is_new && json_get_bool(before, "ever_up"));
    json_int_t since_ms = is_new || changed ? round->now_ms : json_get_int(before, "since_ms");

    txn_ensure(&round->txn, round->live, KIND_ROUTE, domain, NULL,
               json_pack("{ss ss* sb sb sI}", "fingerprint", fingerprint, "address",
                         json_get_text(peer, "address"), "up", up, "ever_up", ever_up, "since_ms",
                         since_ms));
    if (is_new)
        round_note(round, LOG_LEVEL_INFO, TAGS(.peer = domain), "paired; key fingerprint %s",
                   fingerprint);
    else if (changed && up)
        round_note(round, LOG_LEVEL_INFO, TAGS(.peer = domain), "link is up");
    else if (changed)
        round_note(round, LOG_LEVEL_WARN, TAGS(.peer = domain), "link is down: %s", problem);
}

void invitation_decide(struct round *round)
{
    const struct doc *invitation = docs_get(round->live, KIND_INVITATION, round->key);

    if (invitation &&
        round_is_past(round, json_get_int(invitation->body, "expires_ms") + INVITATION_KEPT_MS))
        txn_delete(&round->txn, invitation);
}
