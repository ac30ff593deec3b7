/* An app, as the API describes it, for people. */
#pragma once

#include "cmd/command.h"

void app_print(const struct args *args, const json_t *app);
