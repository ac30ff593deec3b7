#pragma once

#include "runtime/base/error.h"

/* Reports OpenSSL's reason after what was being attempted, and empties its queue. Returns -1. */
int tls_error(struct error *err, const char *attempt);
