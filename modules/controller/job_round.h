#pragma once

#include "runtime/module/reconciler.h"

/* Everything that the controller decides about the job that is the round's key. */
extern const struct reconciler_rules controller_rules;
