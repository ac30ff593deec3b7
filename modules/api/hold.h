/* A call that is held back until the store changes: a long poll. */
#pragma once

#include "modules/api/request.h"

#define HOLD_MAX_MS 60000

/*
 * False if the call has no parameter "wait_ms", or has been held already. Otherwise it runs again
 * after that long, or once a change passes `is_awaited`.
 */
bool api_hold(struct api_request *request,
              bool (*is_awaited)(const struct api_request *request, const struct doc *doc));
