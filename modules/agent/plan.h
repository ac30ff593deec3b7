/*
 * Which versions of one of our roles in a serving may run here. A plan has a `target`, the latest
 * that had consent and that this machine can run, and the `stable` one, the last that served alone.
 * Each notes the `basis` of its consent. Without a target, nothing runs.
 */
#pragma once

#include "runtime/serving/version.h"

/*
 * The plan that follows `before`, which may be NULL. Gives `status` our `consent` to the present
 * generation, with its `basis`, or a `cause` and a `text`.
 */
json_t *plan_next(const struct round *round, const json_t *serving, const json_t *party,
                  const json_t *before, json_t *status);
