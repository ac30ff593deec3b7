/* What a module makes of job messages. Each is a pure decision, whose round's key is the peer. */
#pragma once

#include "runtime/resource/cause.h"
#include "runtime/store/round.h"

struct mail_rules {
    const char *module; /* for the log */
    /* These two are given only messages that name a job. */
    void (*gather)(const struct round *round, const json_t *message, struct query *query);
    /* Returns why the message is refused for good, or CAUSE_NONE. */
    enum cause (*decide)(struct round *round, const json_t *message, struct error *why);
    /* The peer has refused a message of ours. */
    void (*on_refusal)(struct round *round, const json_t *our_message, enum cause cause);
    /* The one type of message to take, so that others can reach the child; NULL for any. */
    const char *type;
};
