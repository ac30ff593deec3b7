/* A peer is a domain whose key we have pinned. */
#pragma once

#include "runtime/store/docs.h"

/* ERROR_NOT_FOUND, with what to do about it, if the domain is not a peer. */
int peer_fingerprint(const struct docs *live, const char *domain, const char **out,
                     struct error *err);
/* False for a NULL fingerprint. */
bool peer_has_key(const struct docs *live, const char *domain, const char *fingerprint);
