/* domainroute's decisions. */
#pragma once

#include "runtime/base/clock.h"
#include "runtime/config/config.h"
#include "runtime/store/round.h"

/* An invitation is kept this long past its expiry, so that a late guest is told why it failed. */
#define INVITATION_KEPT_MS (7 * DAY_MS)

/*
 * Keeps the route of the peer that is the round's key in step with its pairing, and records the
 * health of its link. `problem` is "" while the link is up. Introduced peers have routes only so
 * that engines can talk, so there are none to or from a master, nor from a worker.
 */
void route_decide(struct round *round, enum mode mode, const char *problem);

/* The round's key is the invitation's id. */
void invitation_decide(struct round *round);
