#pragma once

#include "runtime/store/round.h"

/* Everything that the controller decides about the job that is the round's key. */
void job_round_decide(struct round *round);
