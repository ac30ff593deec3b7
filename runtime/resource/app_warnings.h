/* A name that a template cannot see renders as nothing, so the app's owner is told beforehand. */
#pragma once

#include "runtime/store/docs.h"

#define APP_MAX_WARNINGS 20

/* A new array of sentences. `live` has the config store, or is NULL where no app runs. */
json_t *app_warnings(const json_t *body, const struct docs *live);
