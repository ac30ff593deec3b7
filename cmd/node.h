#pragma once

#include "runtime/base/json.h"

/* Returns a copy of `capacity` in which `cpu`, `memory` and `replicas` read like "1 of 4". */
json_t *capacity_in_words(const json_t *capacity);
