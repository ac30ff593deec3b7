/* The scheduler's decision: which assignments get room on this node. */
#pragma once

#include "runtime/store/round.h"

/* How long room is held for a task that has not been told to start, while others want it. */
#define LEASE_MS 30000

/* Reserves in order of arrival, and sends an assignment whose lease has run out to the back. */
void reservation_decide(struct round *round, int64_t max_replicas);
