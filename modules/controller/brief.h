/* What a master tells its lites' machines: a job, and which of its replicas each is to run. */
#pragma once

#include "runtime/store/round.h"

/* Posts a brief to each machine that has a part in the job, if there is news for it. */
void brief_machines(struct round *round, const json_t *job);
