#include "runtime/loop/backoff.h"

#include "runtime/base/scope.h"
#include "runtime/base/secret.h"

int64_t backoff_ms(unsigned failures, int64_t first_ms, int64_t max_ms)
{
    int64_t doubled = first_ms << MIN(failures, 24U), delay = MIN(doubled, max_ms);

    return delay - random_below((uint32_t)(delay / 4 + 1));
}
