#pragma once

#include "runtime/module/reconciler.h"

/*
 * Everything that a lite decides about the job that is the round's key, but for its consent: which
 * assignments its agent has, and what its master is told. It needs no link, so the owner's stop
 * takes effect, and engines run on, while the master is away.
 */
extern const struct reconciler_rules uplink_rules;
