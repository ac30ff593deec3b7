#pragma once

#include <stdint.h>

/*
 * The wait before retry number `failures` + 1: first_ms, doubled for each earlier failure and
 * capped at max_ms, less a random part of up to a quarter so that retries spread out.
 */
int64_t backoff_ms(unsigned failures, int64_t first_ms, int64_t max_ms);
