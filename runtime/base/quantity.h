/*
 * Amounts of CPU and memory as Kubernetes writes them: a decimal number, then a power of 1,000
 * (m, k, M, G...), of 1,024 (Ki, Mi, Gi...) or of ten (e3). They are read exactly, and rounded up.
 */
#pragma once

#include <stdint.h>

#include "runtime/base/error.h"

/* Low enough that 32,000 of the largest can be added up. */
#define QUANTITY_MAX_MILLI INT64_C(100000000)
#define QUANTITY_MAX_BYTES (INT64_C(256) << 40)

/* Cores, as in "500m" or "2", to thousandths of one. Any error is ERROR_INVALID. */
int quantity_parse_milli(const char *text, int64_t *out, struct error *err);
/* As in "4Gi" or "100M". Any error is ERROR_INVALID. */
int quantity_parse_bytes(const char *text, int64_t *out, struct error *err);

struct quantity_text {
    char text[32];
};
/* In the largest unit that is exact, so that parsing gives the same amount. */
struct quantity_text quantity_format_milli(int64_t milli);
struct quantity_text quantity_format_bytes(int64_t bytes);
