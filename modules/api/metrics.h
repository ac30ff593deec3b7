/* What /metrics says. docs/operations.md lists the families. */
#pragma once

#include "modules/api/request.h"

void metrics_write(const struct api_state *api, struct buf *out);
/* An http_handler_fn, given the struct api_state. */
void metrics_handle(void *api, struct http_request *request);
