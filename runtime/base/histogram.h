/* How many durations fell at or below each of some fixed bounds. A zeroed struct is empty. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BOUNDS 18

/* From half a millisecond to a week, which spans a commit and a wait for approval. */
extern const double histogram_bounds_s[HISTOGRAM_BOUNDS];

struct histogram {
    uint64_t at_most[HISTOGRAM_BOUNDS], count;
    double sum_s;
};

/* A negative duration, which a clock that was set back gives, counts as none. */
void histogram_add(struct histogram *histogram, double seconds);
