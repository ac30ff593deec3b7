/* Calls that name a process: signals stay within the pod, and all else within the caller. */
#pragma once

#include "supervisor/sandbox/plea.h"

/* ENOSYS for a call of another kind. */
int broker_judge_process(const struct plea *plea);
