/* The first frame each way on a carrier: what the dialer wants, and what the other side answers. */
#pragma once

#include "runtime/base/json.h"

#define PROTOCOL_VERSION 1
#define GREETING_TIMEOUT_MS 10000

#define PURPOSE_PAIR "pair"
#define PURPOSE_CHANNEL "channel"

enum refusal {
    REFUSAL_NONE,
    REFUSAL_MALFORMED,
    REFUSAL_VERSION,
    REFUSAL_BUSY,
    REFUSAL_UNPAIRED,
    REFUSAL_NOT_INTRODUCED,
    REFUSAL_KEY_CHANGED,
    REFUSAL_INVITATION_UNKNOWN,
    REFUSAL_INVITATION_USED,
    REFUSAL_INVITATION_EXPIRED,
    REFUSAL_INVITATION_OTHER_GUEST,
    REFUSAL_INVITATION_OTHER_ROLE,
    REFUSAL_NAME_TAKEN,
    REFUSAL_NO_HOME,
    REFUSAL_FULL,
    REFUSAL_COUNT
};

const char *refusal_name(enum refusal refusal);

/* The dialer's side. The caller adds the fields of its purpose. */
json_t *greeting_new(const char *purpose, const char *domain);
/* A refusal becomes an error that says what to do: ERROR_UNAVAILABLE if trying again may help. */
int answer_check(const json_t *answer, struct error *err);

/* The other side. */
enum refusal greeting_check(const json_t *greeting);
json_t *answer_new(enum refusal refusal);

struct mismatch {
    char text[300];
};
/* Names our versions, and those of the other side's greeting or refusal. */
struct mismatch version_mismatch(const json_t *message);
