#include "runtime/resource/peer.h"

#include "runtime/resource/kinds.h"

int peer_fingerprint(const struct docs *live, const char *domain, const char **out,
                     struct error *err)
{
    const char *fingerprint = json_get_text(docs_body(live, KIND_PEER, domain), "fingerprint");

    if (!fingerprint)
        return error_set(err, ERROR_NOT_FOUND,
                         "%s is not a peer; pair with `sotto peer invite` or `sotto peer join`",
                         domain);
    *out = fingerprint;
    return 0;
}

bool peer_has_key(const struct docs *live, const char *domain, const char *fingerprint)
{
    return text_equal(json_get_text(docs_body(live, KIND_PEER, domain), "fingerprint"),
                      fingerprint);
}
