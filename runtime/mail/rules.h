/* What a module makes of messages. Each is a pure decision, whose round's key is the peer. */
#pragma once

#include "runtime/resource/cause.h"
#include "runtime/store/round.h"

/* From `decide`: the peer is to send the message again. */
#define MAIL_LATER CAUSE_COUNT

struct mail_rules {
    const char *module; /* for the log */
    /* These two are given only messages that name their subject. */
    void (*gather)(const struct round *round, const json_t *message, struct query *query);
    /* Returns why the message is refused for good, or CAUSE_NONE. */
    enum cause (*decide)(struct round *round, const json_t *message, struct error *why);
    /* The peer has refused a message of ours. */
    void (*on_refusal)(struct round *round, const json_t *our_message, enum cause cause);
    /* The one type of message to take, so that others can reach the child; NULL for any. */
    const char *type;
    /* The member that names what a message is about; NULL for "job". */
    const char *subject;
    /* Optional. They decide, with nothing gathered, on a message that has their subject. */
    const struct mail_rules *others;
};

static inline const struct mail_rules *mail_rules_for(const struct mail_rules *rules,
                                                      const json_t *message)
{
    return rules->others && json_object_get(message, rules->others->subject) ? rules->others
                                                                             : rules;
}
