/*
 * Whether a job may run on this node's data, and whether it can. The first of these applies: our
 * own job runs; the owner's verdict holds; grants that cover every input let it run, and each input
 * spends a use; anything else awaits approval, which tells the initiator nothing about our tables.
 */
#pragma once

#include "runtime/store/round.h"

/* The round's key is the job. */
void consent_gather(const struct round *round, struct query *query);
void consent_decide(struct round *round);
