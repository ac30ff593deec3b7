/* The two ports that need no credentials. Both handlers take the node as their argument. */
#pragma once

#include "runtime/http/server.h"

/* /healthz and /readyz */
http_handler_fn probes_handle;
/* /metrics */
http_handler_fn metrics_handle;
