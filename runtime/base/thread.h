#pragma once

#include <pthread.h>

#include "runtime/base/error.h"

/* Starts a joinable thread with every signal blocked, so that signals reach the loop alone. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *arg,
                 struct error *err);
