/* The rules of pairing, for the inviter and for its guest. */
#pragma once

#include "modules/gateway/greeting.h"
#include "runtime/resource/invitation.h"
#include "runtime/store/request.h"

/* Unless it refuses, `txn` spends the invitation and pins the guest's key, both or neither. */
enum refusal pairing_redeem(const struct docs *live, const json_t *greeting,
                            const char *fingerprint, int64_t now_ms, struct txn *txn);

/*
 * Whether a used invitation comes again from the key that used it, which has never had a link: so
 * our first answer was lost, and it may have the same one again.
 */
bool pairing_is_repeat(const struct docs *live, const json_t *greeting, const char *fingerprint);

/* Whether the domain named `domain` may take up the invitation. */
int pairing_check(const struct docs *live, const struct invitation *invitation, const char *domain,
                  struct error *err);
/* Pins the inviter's key. */
void pairing_accept(const struct docs *live, const struct invitation *invitation, int64_t now_ms,
                    struct txn *txn);
