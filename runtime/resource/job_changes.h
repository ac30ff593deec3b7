#pragma once

#include "runtime/module/reconciler.h"

/* The `on_change` of a reconciler whose keys are jobs, and which looks at their peers too. */
void wake_jobs_on_change(struct reconciler *reconciler, const struct docs *live,
                         const struct doc *doc);
