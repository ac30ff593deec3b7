/*
 * ECDH-PSI. With H for SHA-256, r for the receiver's secret and s for the sender's:
 *
 *   receiver to sender   points r.H(x), for each of its keys x
 *   sender to receiver   points s.H(y), for each of its keys y
 *                        tags of s.r.H(x), in the order in which the receiver's points came
 *
 * The receiver works out the tags of r.s.H(y). Its key x is shared if the tag of x is among them.
 */
#pragma once

#include "modules/engines/psi/big_array.h"
#include "modules/engines/psi/report.h"
#include "modules/engines/psi/wire.h"

/* The low half of a point that both secrets have masked. */
struct ecdh_tag {
    uint8_t bytes[16];
};

/* What the receiver holds after the exchange. Start with ECDH_TAGS_INIT. */
struct ecdh_tags {
    struct big_array own; /* one for each key, in the order of the keys */
    struct big_array partner;
};
#define ECDH_TAGS_INIT \
    ((struct ecdh_tags){ BIG_ARRAY_OF(struct ecdh_tag), BIG_ARRAY_OF(struct ecdh_tag) })
void ecdh_tags_release(struct ecdh_tags *tags);

struct ecdh_party {
    bool receiver;
    int threads;
    struct big_array *keys; /* distinct, of struct key_digest; the exchange shuffles them */
    size_t partner_keys;
    struct psi_wire *wire;
    struct psi_report *report;
};

/* Runs under a fresh secret, which is gone on return. The sender's `tags` stay empty. */
int ecdh_exchange(const struct ecdh_party *party, struct ecdh_tags *tags, struct error *err);

/*
 * Leaves the receiver's shared keys in `keys`, sorted. Its time depends on the result, so it
 * belongs after the last message.
 */
int ecdh_keep_shared(struct ecdh_tags *tags, struct big_array *keys, struct error *err);
