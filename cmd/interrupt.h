/* For a command with something to tidy up when it gets SIGINT, SIGTERM or SIGHUP. */
#pragma once

#include <stdbool.h>

/* The first such signal is only noted; a second of the same kind ends the process. */
void interrupt_catch(void);
bool interrupt_came(void);
