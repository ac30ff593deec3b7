/* Reads the lines that an engine writes to ENGINE_FD_EVENTS. */
#pragma once

#include "modules/agent/tending.h"

/* Consumes every whole line. One that is too long, or makes no sense, is dropped. */
void engine_events_take(struct buf *input, struct replica_status *status);
