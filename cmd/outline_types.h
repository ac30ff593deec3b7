/*
 * Gives an outline's values their types. The key decides, and not how a value looks, so that
 * `job_id: 2024` and `args: [sleep, 1.50]` stay the text that was written.
 */
#pragma once

#include "cmd/outline.h"
#include "runtime/base/json.h"

/*
 * A member that is null is left out. A mapping under task_input_config becomes JSON text, which is
 * how the API has it, so that its numbers reach the engine digit for digit.
 */
int outline_to_json(const struct outline *outline, json_t **out, struct error *err);
