/*
 * What a peer's message may do to our store. A peer speaks only for itself: of a job that it
 * initiated, or of its own part in a job that we initiated. Repeated and late messages do nothing.
 */
#pragma once

#include "runtime/resource/cause.h"
#include "runtime/store/round.h"

void inbound_gather(const json_t *message, struct query *query);

/* The round's key is the peer. Returns why the message is refused for good, or CAUSE_NONE. */
enum cause inbound_decide(struct round *round, const json_t *message, struct error *why);

/* The peer that is the round's key has refused our job, and so cannot take part. */
void inbound_refusal(struct round *round, const json_t *our_message, enum cause cause);
