/* How a job's tasks depend on each other, for job_spec_parse. */
#pragma once

#include "runtime/base/json.h"

/*
 * Refuses an unknown dependency, a cycle, a table that is made twice, and one that a task reads
 * without depending on the task that makes it.
 */
int job_graph_check(const json_t *spec, struct error *err);
