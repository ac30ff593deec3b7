#include "modules/api/routes.h"
#include "runtime/base/alloc.h"
#include "runtime/base/clock.h"
#include "runtime/resource/invitation.h"
#include "runtime/resource/kinds.h"
#include "runtime/service/gateway.h"
#include "runtime/service/peers.h"
#include "runtime/tls/identity.h"

#define INVITATIONS_MAX 1000
#define INVITATION_DEFAULT_MS DAY_MS
#define INVITATION_MAX_MS (90 * DAY_MS)

static int choose_address(const struct api_request *request, struct address *out, bool *out_guessed,
                          struct error *err)
{
    const struct node *node = request->node;
    const char *given = json_get_text(request->params, "address");

    *out_guessed = false;
    if (given)
        return address_parse_remote(given, out, err) < 0 ? error_prefix(err, "address") : 0;
    *out =
        *node->config->advertise.host ? node->config->advertise : node->ports[PORT_PEERS].address;
    if (!address_is_wildcard(out))
        return 0;
    *out_guessed = true;
    if (gethostname(out->host, sizeof out->host - 1) < 0 ||
        address_parse_remote(address_format(out).text, out, err) < 0)
        return error_set(err, ERROR_INVALID, "this host has no usable name; pass --address");
    return 0;
}

int route_peer_invite(struct api_request *request, struct error *err)
{
    const struct node *node = request->node;
    const char *guest = json_get_text(request->params, "domain");
    int64_t valid_ms = json_get_int(request->params, "valid_ms");
    struct invitation invitation = { .secret = hex_random(INVITATION_SECRET_BYTES) };
    bool guessed;

    if (name_check_domain(guest, err) < 0 ||
        choose_address(request, &invitation.address, &guessed, err) < 0)
        return -1;
    if (text_equal(guest, node->config->domain))
        return error_set(err, ERROR_INVALID, "%s is this node's own domain", guest);
    if (valid_ms < 0 || valid_ms > INVITATION_MAX_MS)
        return error_set(err, ERROR_INVALID, "an invitation lasts at most 90 days");
    if (docs_of_kind(store_live(node->store), KIND_INVITATION)->count >= INVITATIONS_MAX)
        return error_set(err, ERROR_LIMIT, "this node already keeps %d recent invitations",
                         INVITATIONS_MAX);

    text_copy(invitation.inviter, sizeof invitation.inviter, node->config->domain);
    text_copy(invitation.guest, sizeof invitation.guest, guest);
    text_copy(invitation.fingerprint.text, sizeof invitation.fingerprint.text,
              identity_fingerprint(node->identity));

    AUTO(memory_release) char *line = invitation_encode(&invitation);
    json_int_t expires_ms = clock_wall_ms() + (valid_ms ? valid_ms : INVITATION_DEFAULT_MS);
    struct txn txn = { 0 };
    txn_create(&txn, KIND_INVITATION, invitation_id(invitation.secret.text).text, NULL, DOC_LIVE,
               json_pack("{ss ss sI}", "guest", guest, "role", INVITATION_ROLE_PARTNER,
                         "expires_ms", expires_ms));
    api_commit(request, &txn,
               json_pack("{ss ss sb sI}", "invitation", line, "address",
                         address_format(&invitation.address).text, "address_guessed", guessed,
                         "expires_ms", expires_ms),
               "invited %s", guest);
    return 0;
}

int route_peer_join(struct api_request *request, UNUSED struct error *err)
{
    struct gateway_service *gateway = request->node->gateway;

    gateway->join(gateway, json_get_text_or(request->params, "invitation", ""), api_reply(request));
    return 0;
}

json_t *peers_describe(const struct node *node)
{
    json_t *peers = json_array();

    DOCS_FOREACH(peer, docs_of_kind(store_live(node->store), KIND_PEER)) {
        const char *problem = peers_link_problem(node->peers, peer->id);

        json_array_append_new(peers, json_pack("{ss ss so* ss* ss}", "domain", peer->id, "state",
                                               *problem ? "down" : "up", "reason",
                                               *problem ? json_text(problem) : NULL, "address",
                                               json_get_text(peer->body, "address"), "fingerprint",
                                               json_get_text(peer->body, "fingerprint")));
    }
    return peers;
}

int route_peer_list(struct api_request *request, UNUSED struct error *err)
{
    api_succeed(request, json_pack("{so}", "items", peers_describe(request->node)));
    return 0;
}

/* Its unused invitations go too, or it could walk straight back in. */
int route_peer_remove(struct api_request *request, struct error *err)
{
    const struct docs *live = store_live(request->node->store);
    struct txn txn = { 0 };
    const char *domain;

    if (api_name(request->params, "domain", &domain, err) < 0)
        return -1;
    DOCS_FOREACH(invitation, docs_of_kind(live, KIND_INVITATION))
        if (text_equal(json_get_text(invitation->body, "guest"), domain) &&
            !json_get_int(invitation->body, "used_ms"))
            txn_delete(&txn, invitation);
    if (docs_get(live, KIND_PEER, domain))
        txn_delete(&txn, docs_get(live, KIND_PEER, domain));
    if (txn_is_empty(&txn))
        return error_set(err, ERROR_NOT_FOUND, "%s is neither a peer nor invited", domain);
    api_commit(request, &txn, NULL, "removed %s and its invitations", domain);
    return 0;
}
