#include "modules/gateway/pairing.h"

#include "runtime/resource/kinds.h"
#include "runtime/resource/peer.h"

/* Pairing again with the same key is how an address is changed, or the dialing side swapped. */
static bool has_other_key(const struct docs *live, const char *domain, const char *fingerprint)
{
    return docs_get(live, KIND_PEER, domain) && !peer_has_key(live, domain, fingerprint);
}

static void pin(const struct docs *live, const char *domain, const char *fingerprint,
                const char *address, int64_t now_ms, struct txn *txn)
{
    txn_ensure(txn, live, KIND_PEER, domain, NULL,
               json_pack("{ss ss ss* sI}", "role", INVITATION_ROLE_PARTNER, "fingerprint",
                         fingerprint, "address", address, "paired_ms", (json_int_t)now_ms));
}

static const struct doc *find_invitation(const struct docs *live, const json_t *greeting)
{
    return docs_get(live, KIND_INVITATION,
                    invitation_id(json_get_text_or(greeting, "secret", "")).text);
}

enum refusal pairing_redeem(const struct docs *live, const json_t *greeting,
                            const char *fingerprint, int64_t now_ms, struct txn *txn)
{
    const char *domain = json_get_text(greeting, "domain");
    const struct doc *invitation = find_invitation(live, greeting);

    if (!invitation)
        return REFUSAL_INVITATION_UNKNOWN;
    if (json_get_int(invitation->body, "used_ms"))
        return REFUSAL_INVITATION_USED;
    if (now_ms >= json_get_int(invitation->body, "expires_ms"))
        return REFUSAL_INVITATION_EXPIRED;
    if (!text_equal(json_get_text(invitation->body, "guest"), domain))
        return REFUSAL_INVITATION_OTHER_GUEST;
    if (has_other_key(live, domain, fingerprint))
        return REFUSAL_KEY_CHANGED;

    json_t *used = json_copy(invitation->body);
    json_set_int(used, "used_ms", now_ms);
    txn_update(txn, invitation, used);
    pin(live, domain, fingerprint, NULL, now_ms, txn);
    return REFUSAL_NONE;
}

bool pairing_is_repeat(const struct docs *live, const json_t *greeting, const char *fingerprint)
{
    const char *domain = json_get_text(greeting, "domain");
    const struct doc *invitation = find_invitation(live, greeting);

    return invitation && text_equal(json_get_text(invitation->body, "guest"), domain) &&
           peer_has_key(live, domain, fingerprint) &&
           json_get_int(invitation->body, "used_ms") ==
               json_get_int(docs_body(live, KIND_PEER, domain), "paired_ms") &&
           !json_get_bool(docs_body(live, KIND_ROUTE, domain), "ever_up");
}

int pairing_check(const struct docs *live, const struct invitation *invitation, const char *domain,
                  struct error *err)
{
    if (text_equal(invitation->inviter, domain))
        return error_set(err, ERROR_REFUSED, "this invitation is from %s itself; %s must use it",
                         domain, invitation->guest);
    if (!text_equal(invitation->guest, domain))
        return error_set(err, ERROR_REFUSED, "this invitation is for %s, and this node is %s",
                         invitation->guest, domain);
    if (has_other_key(live, invitation->inviter, invitation->fingerprint.text))
        return error_set(err, ERROR_REFUSED,
                         "%s is paired already, with another key than this invitation's (%s); if "
                         "its owner confirms the new key, run `sotto peer rm %s` first",
                         invitation->inviter, invitation->fingerprint.text, invitation->inviter);
    return 0;
}

void pairing_accept(const struct docs *live, const struct invitation *invitation, int64_t now_ms,
                    struct txn *txn)
{
    pin(live, invitation->inviter, invitation->fingerprint.text,
        address_format(&invitation->address).text, now_ms, txn);
}
