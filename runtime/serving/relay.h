/* Keeps a serving's source and contacts told of it. Every kind of node decides this alike. */
#pragma once

#include "runtime/module/reconciler.h"

extern const struct reconciler_rules serving_relay_rules;
