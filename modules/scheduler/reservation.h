/* The scheduler's decision: which replicas get room, and on which of their domain's machines. */
#pragma once

#include "runtime/module/reconciler.h"

/*
 * A gang is one party's replicas in one task. Gangs are served in order of arrival, and one that
 * does not fit holds nothing, and does not hold up a later one that does.
 */
extern const struct reconciler_rules scheduler_rules;
