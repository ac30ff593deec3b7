/* /healthz and /readyz, which need no credentials. */
#pragma once

#include "runtime/http/server.h"

/* Its argument is the node. */
http_handler_fn probes_handle;
